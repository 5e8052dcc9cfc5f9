// One application: its facts, what can be done with it, its offers and its history. All of it is live.
import { useState } from "preact/hooks";
import { Dossier } from "./dossier";
import { Badge, Notice, Time, euros, sentence, words } from "./format";
import type { ActionsSubscription, ApplicationSubscription, EventsSubscription, TextFragment } from "./generated";
import * as operations from "./generated";
import { applyChange, useLive } from "./live";
import { send, useSession } from "./service";

type Verdicts = ActionsSubscription["loanActions"];
type Recorded = EventsSubscription["loanEvents"];

const ACTIONS = [
  { name: "claim", label: "Claim", mutation: operations.Claim },
  { name: "sendOffer", label: "Send an offer", mutation: operations.SendOffer },
  { name: "approve", label: "Approve", mutation: operations.Approve },
  { name: "decline", label: "Decline", mutation: operations.Decline, isFinal: true },
  { name: "cancel", label: "Cancel", mutation: operations.Cancel, isFinal: true },
] as const;

export function Application({ id }: { id: string }) {
  const { value, trouble } = useLive(operations.Application, { id }, applyChange<ApplicationSubscription["list"]>);
  const entry = value?.entries[0];
  return (
    <section class="detail" aria-label="Application">
      <header><a class="back" href="#">← Applications</a><h2>{id}</h2>{entry && <Badge status={entry.row.status} />}</header>
      <Notice text={trouble && `not live: ${trouble}`} />
      {value && !entry && <p class="empty">There is no such application.</p>}
      {entry && (
        <>
          <p class="amount">{euros(entry.row.euros)}</p>
          <dl>
            <dt>Applicant</dt><dd><Applicant id={id} name={entry.row.name} email={entry.row.email} /></dd>
            <dt>Submitted</dt><dd><Time at={entry.row.submitted} /></dd>
            <dt>Officer</dt><dd>{entry.colleague?.row.name ?? entry.row.officer ?? "Nobody yet"}</dd>
          </dl>
          <Actions id={id} />
          <h3>Offers</h3>
          <ol aria-label="Offers">
            {entry.offers.entries.map(({ key, row }) => <li key={key}>Sent{row.by && ` by ${row.by}`} <Time at={row.sent} /></li>)}
          </ol>
          {entry.offers.entries.length === 0 && <p class="quiet">None yet.</p>}
          <Dossier id={id} isDecided={entry.row.status === "ACTIVE" || entry.row.status === "DECLINED"} />
          <History id={id} />
        </>
      )}
    </section>
  );
}

function Applicant({ id, name, email }: { id: string; name?: TextFragment | null; email?: TextFragment | null }) {
  const session = useSession();
  const [refusal, setRefusal] = useState<string>();
  if (!name || name.isErased) return <>{name ? "Erased at their request" : "Not known"}</>;
  const forget = async () => {
    if (confirm(`Erase the applicant and the documents of ${id}? This cannot be undone.`)) setRefusal(await send(session, operations.Forget, { id }));
  };
  return <>{name.value}, {email?.value} <button class="final" onClick={forget}>Forget</button><Notice text={refusal} /></>;
}

/** The buttons follow the aggregate's gates, so the page knows no rule of its own. */
function Actions({ id }: { id: string }) {
  const session = useSession();
  const { value: verdicts, trouble } = useLive(operations.Actions, { id }, (_: Verdicts | undefined, data) => data.loanActions);
  const [isSending, setSending] = useState(false);
  const [refusal, setRefusal] = useState<string>();
  const run = async (action: (typeof ACTIONS)[number]) => {
    if ("isFinal" in action && !confirm(`${action.label} application ${id}? This cannot be undone.`)) return;
    setSending(true);
    setRefusal(await send(session, action.mutation, { id, key: crypto.randomUUID() }));
    setSending(false);
  };
  const reasons = Map.groupBy(ACTIONS, ({ name }) => verdicts?.[name].refusal?.message);
  return (
    <>
      <div class="actions" role="group" aria-label="Actions">
        {ACTIONS.map((action) => (
          <button class={"isFinal" in action ? "final" : "primary"} onClick={() => run(action)}
            disabled={isSending || trouble !== undefined || !verdicts?.[action.name].allowed}>{action.label}</button>
        ))}
      </div>
      <Notice text={refusal} />
      <ul class="reasons" aria-label="Why not">
        {[...reasons].map(([why, actions]) => why && (
          <li>{actions.length === ACTIONS.length ? sentence(why) : <><b>{actions.map(({ label }) => label).join(", ")}:</b> {why}</>}.</li>
        ))}
      </ul>
    </>
  );
}

function tell({ submitted, claimed, recorded, offerSent, approved, activated, declined, lapsed, closed }: Recorded["event"]): string {
  if (submitted) return `Submitted for ${euros(submitted.euros)}`;
  if (claimed) return `Claimed by ${claimed}`;
  if (recorded) return words(recorded);
  if (offerSent) return offerSent.by ? `Offer sent by ${offerSent.by}` : "Offer sent";
  if (approved) return `Approved for ${euros(approved.euros)}`;
  if (activated) return "Paid out";
  if (declined) return `Declined: ${words(declined).toLowerCase()}`;
  if (closed) return "Closed";
  return lapsed ? "The offer lapsed" : "Cancelled";
}

function History({ id }: { id: string }) {
  const { value: events } = useLive(operations.Events, { id }, (earlier: Recorded[] = [], data) => [data.loanEvents, ...earlier]);
  return (
    <>
      <h3>History</h3>
      <ol aria-label="History">
        {events?.map(({ version, time, event }) => <li key={version}>{tell(event)} <Time at={time} /></li>)}
      </ol>
    </>
  );
}
