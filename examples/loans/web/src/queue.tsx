// The live list of applications, one page at a time.
import { useState } from "preact/hooks";
import { FIRST_CHOICE, Filters, where } from "./filters";
import { Badge, Notice, Time, euros } from "./format";
import { Applications, type ApplicationsSubscription, type ApplicationsSubscriptionVariables } from "./generated";
import { applyChange, useLive } from "./live";
import { useSession } from "./service";

const SIZE = 15;
const STATES = {
  CURRENT: undefined,
  BUILDING: "the list is still being built, so applications may be missing",
  STALLED: "some changes are held up, so applications may be out of date",
};

type Page = ApplicationsSubscription["list"];
type Paging = Pick<ApplicationsSubscriptionVariables, "first" | "after" | "last" | "before">;

export const linkTo = (id: string): string => `#${encodeURIComponent(id)}`;

export function Queue({ selected }: { selected?: string }) {
  const { officer } = useSession();
  const [choice, setChoice] = useState(FIRST_CHOICE);
  const [paging, setPaging] = useState<Paging>({ first: SIZE });
  const variables = { where: where(choice, officer), search: choice.search, orderBy: choice.orderBy, ...paging };
  const { value: page, trouble, isLoading } = useLive(Applications, variables, applyChange<Page>);
  const isFiltered = choice.queue !== "mine" || choice.search !== "";
  return (
    <section class="queue" aria-label="Applications" aria-busy={isLoading}>
      <Filters choice={choice} onChange={(change) => (setChoice({ ...choice, ...change }), setPaging({ first: SIZE }))} />
      <Notice text={trouble ? `not live: ${trouble}` : page && STATES[page.state]} />
      {page && <Table page={page} selected={selected} />}
      {page?.entries.length === 0 && <p class="empty">{isFiltered ? "No application matches." : "Nothing here. Claim an application under Unclaimed."}</p>}
      {page && <Pager page={page} isBusy={isLoading} onTurn={setPaging} />}
    </section>
  );
}

function Table({ page, selected }: { page: Page; selected?: string }) {
  return (
    <table>
      <thead>
        <tr><th>Application</th><th class="number">Amount</th><th>Status</th><th class="wide">Officer</th><th class="wide">Submitted</th></tr>
      </thead>
      <tbody>
        {page.entries.map(({ key, row, colleague }) => (
          <tr key={key} aria-current={key === selected}>
            <td><a href={linkTo(key)}>{key}</a> <span class="quiet">{row.email?.isErased ? "erased" : row.email?.value}</span></td>
            <td class="number">{euros(row.euros)}</td>
            <td><Badge status={row.status} /></td>
            <td class="wide">{colleague?.row.name ?? row.officer ?? <span class="quiet">–</span>}</td>
            <td class="wide quiet"><Time at={row.submitted} /></td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Pager({ page: { pageInfo, total }, isBusy, onTurn }: { page: Page; isBusy: boolean; onTurn: (paging: Paging) => void }) {
  // A page whose rows have all left has no cursor, and leads back to the start.
  const back = pageInfo.startCursor ? { last: SIZE, before: pageInfo.startCursor } : { first: SIZE };
  return (
    <footer>
      <span role="status">{total.count.toLocaleString("en")}{total.isExact ? "" : " or more"} {total.count === 1 ? "application" : "applications"}</span>
      <button disabled={isBusy || !pageInfo.hasPreviousPage} onClick={() => onTurn(back)}>Previous</button>
      <button disabled={isBusy || !pageInfo.hasNextPage} onClick={() => onTurn({ first: SIZE, after: pageInfo.endCursor })}>Next</button>
    </footer>
  );
}
