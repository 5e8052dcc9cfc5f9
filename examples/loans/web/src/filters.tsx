// What the officer has chosen to see, and the arguments that follow from that.
import type { ApplicationsFilter, ApplicationsOrder, Status } from "./generated";
import { words } from "./format";

const QUEUES = { mine: "My queue", unclaimed: "Unclaimed", all: "All" } as const;
const STATUSES: Status[] = ["OPEN", "APPROVED", "ACTIVE", "DECLINED", "CANCELLED"];
const ORDERS: [ApplicationsOrder, string][] = [
  ["SUBMITTED_ASC", "Oldest first"],
  ["SUBMITTED_DESC", "Newest first"],
  ["EUROS_DESC", "Largest first"],
  ["EUROS_ASC", "Smallest first"],
];
const MAX_EUROS = 2 ** 32 - 1;

type Queue = keyof typeof QUEUES;

export type Choice = { queue: Queue; statuses: Status[]; least?: number; most?: number; search: string; orderBy: ApplicationsOrder };

export const FIRST_CHOICE: Choice = { queue: "mine", statuses: ["OPEN"], search: "", orderBy: "SUBMITTED_ASC" };

export function where({ queue, statuses, least, most }: Choice, officer: string): ApplicationsFilter {
  return {
    officer: { mine: { eq: officer }, unclaimed: { isNull: true }, all: null }[queue],
    status: statuses.length > 0 ? { in: statuses } : null,
    euros: { gte: least, lte: most },
  };
}

function amount({ valueAsNumber }: HTMLInputElement): number | undefined {
  return Number.isNaN(valueAsNumber) ? undefined : Math.min(Math.max(Math.round(valueAsNumber), 0), MAX_EUROS);
}

export function Filters({ choice, onChange }: { choice: Choice; onChange: (change: Partial<Choice>) => void }) {
  const toggle = (status: Status) => onChange({ statuses: STATUSES.filter((it) => choice.statuses.includes(it) !== (it === status)) });
  return (
    <form class="filters" role="search" onSubmit={(event) => event.preventDefault()}>
      <div class="tabs" role="group" aria-label="Queue">
        {(Object.keys(QUEUES) as Queue[]).map((queue) => (
          <button type="button" aria-pressed={choice.queue === queue} onClick={() => onChange({ queue })}>{QUEUES[queue]}</button>
        ))}
      </div>
      <input type="search" aria-label="Search" placeholder="Search by number or applicant" maxLength={200} value={choice.search}
        onInput={({ currentTarget }) => onChange({ search: currentTarget.value })} />
      <div class="chips" role="group" aria-label="Status">
        {STATUSES.map((status) => (
          <button type="button" aria-pressed={choice.statuses.includes(status)} onClick={() => toggle(status)}>{words(status)}</button>
        ))}
      </div>
      <div class="amounts">
        <input type="number" min={0} aria-label="Least amount" placeholder="From €" onInput={({ currentTarget }) => onChange({ least: amount(currentTarget) })} />
        <input type="number" min={0} aria-label="Greatest amount" placeholder="To €" onInput={({ currentTarget }) => onChange({ most: amount(currentTarget) })} />
        <select aria-label="Order" value={choice.orderBy} onChange={({ currentTarget }) => onChange({ orderBy: ORDERS[currentTarget.selectedIndex]?.[0] })}>
          {ORDERS.map(([order, label]) => <option value={order}>{label}</option>)}
        </select>
      </div>
    </form>
  );
}
