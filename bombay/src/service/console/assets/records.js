// How a record of the log looks, wherever it appears.

/** @type {Record<string, string | undefined>} */
const RECORD_KINDS = {
  saga_event: "saga event",
  workflow_entry: "workflow entry",
  deadline: "deadline fired",
  given_up: "call given up",
  late_answer: "late answer",
  told: "told command",
};

/** @param {EntityId} entity */
function entityLink(entity) {
  return h("a", { href: href("entity", entity) }, `${entity.owner} `, stored(entity.id));
}

/** A choice among those parts of the bus that pass `test`. @param {string | null} chosen @param {(part: Part) => boolean} test */
function ownerChoice(chosen, test) {
  const select = h("select", {}, h("option", { value: "" }, "Any"), chosen && h("option", { selected: true }, chosen));
  mapOfBus().then(({ parts }) => {
    const others = parts.filter((part) => test(part) && part.name !== chosen);
    select.append(...others.map(({ name }) => h("option", {}, name)));
  }, ignore);
  return select;
}

/** @param {{ tenant: string | null }} owned */
function tenantOf({ tenant }) {
  return tenant !== null && h("span", { class: "quiet" }, " of ", stored(tenant));
}

/** @param {Entry} entry */
function ownerOf(entry) {
  const owner = entry.entity ? [entityLink(entry.entity)] : [`${entry.owner} `, stored(entry.id)];
  return h("span", {}, ...owner, tenantOf(entry));
}

/** @param {string} position */
function positionLink(position) {
  return h("a", { href: href("causes", { position }), class: "position", title: "Causes and effects" }, `#${position}`);
}

/** @param {Entry} entry */
function recordName({ kind, name }) {
  const label = RECORD_KINDS[kind] ?? kind.replaceAll("_", " ");
  return h("span", {}, h("strong", {}, name), " ", kind !== "event" && badge(`of-${kind}`, label));
}

/** @param {string} payload */
function payloadOf(payload) {
  return payload && h("code", {}, stored(payload));
}

/** @param {Intent} intent @param {string | null} tenant @returns {Child[]} */
function intentWords(intent, tenant) {
  switch (intent.kind) {
    case "send": {
      const { owner, id, is_aggregate } = intent;
      const target = is_aggregate ? entityLink({ tenant, kind: "aggregate", owner, id }) : stored(`${owner} ${id}`);
      return [`sends ${intent.command} to `, target, " ", payloadOf(intent.payload)];
    }
    case "set_deadline":
      return [`sets ${intent.name} for `, moment(intent.at), " ", payloadOf(intent.payload)];
    case "cancel_deadline":
      return [`cancels ${intent.name}`];
    case "finish":
      return ["finishes"];
  }
}

/** @param {Entry} entry */
function contentOf({ tenant, payload, intents, intents_left_out }) {
  const lines = intents.map((intent) => h("div", { class: "intent" }, ...intentWords(intent, tenant)));
  const rest = intents_left_out > 0 && h("div", { class: "intent" }, `and ${grouped(intents_left_out)} more`);
  return (payload || lines.length > 0) && h("div", {}, payloadOf(payload), ...lines, rest);
}

/** @param {Entry} entry */
function senderOf({ stamp }) {
  return stamp?.principal && h("span", { class: "quiet" }, " by ", stored(stamp.principal));
}

/** @param {Entry} entry */
function originOf(entry) {
  const { command, cause } = entry.stamp ?? {};
  const from = cause && h("span", {}, h("span", { class: "quiet" }, " after "), positionLink(cause));
  return h("span", {}, command, senderOf(entry), from);
}

/** @param {string} label @param {Entry[]} entries @param {Params} [subject] The entity, if these are its history. */
function recordTable(label, entries, subject) {
  /** @param {Entry} entry */
  const versionOf = ({ version, kind }) =>
    kind === "workflow_entry" ? version : h("a", { href: href("entity", { ...subject, version }), title: "The state after this" }, version);
  return table(label, entries, [
    ["Position", (entry) => positionLink(entry.position), "tight"],
    ["Time", (entry) => entry.stamp && moment(entry.stamp.time), "tight quiet"],
    subject ? ["Version", versionOf, "tight number"] : ["Entity", ownerOf, "name lead"],
    ["Record", recordName, "name lead first"],
    ["Content", contentOf, "prose lead"],
    ["Origin", originOf, "name"],
  ]);
}

/** @param {string} view @param {Params} params @param {Listing} listing */
function listingPager(view, params, { entries, older, newer, last }) {
  /** @param {string | null} until */
  const page = (until) => href(view, { ...params, until: until === last ? null : until });
  return pager(
    ["Newest", newer && page(null)],
    ["Newer", newer && page(newer)],
    ["Older", older && page(older)],
    ["Oldest", older && page(String(entries.length))],
  );
}

/** The newest records, as a place for the operator to start. @param {AbortSignal} signal @param {number} rows */
function latestRecords(signal, rows) {
  const load = async () => (await read("log")).entries.slice(0, rows);
  const { element } = live(signal, load, (entries) => [
    entries.length ? recordTable("Latest records", entries) : emptyLog(),
  ]);
  const title = h(
    "div",
    { class: "spread" },
    h("h2", {}, "Latest records"),
    h("a", { href: href("log") }, "The whole log"),
  );
  return h("section", { class: "stack" }, title, element);
}

function emptyLog() {
  return empty("No records", "Events appear here as commands are handled.");
}
