// The Log and History views: the whole log, and the events of one aggregate or saga.

/** @param {Visit} visit @returns {Child[]} */
function logView({ params, signal }) {
  const load = () => read("log", { until: params.get("until") });
  const { element } = live(signal, load, (listing) => [
    listing.entries.length ? recordTable("Records", listing.entries) : emptyLog(),
    listingPager("log", {}, listing),
  ]);
  return [
    heading("Log", "Every record, newest first. A position leads to its causes, and an entity to its history."),
    element,
  ];
}

/** @param {Visit} visit */
function entityForm({ params, signal }) {
  const load = () => read("map");
  return live(
    signal,
    load,
    ({ parts }) => {
      const owners = parts.filter((part) => part.has_history);
      const options = owners.map(({ kind, name }) =>
        h("option", { selected: kind === params.get("kind") && name === params.get("owner") }, `${kind} ${name}`),
      );
      const owner = h("select", {}, ...options);
      const id = h("input", { required: true, value: params.get("id"), spellcheck: "false", autocomplete: "off" });
      const tenant = h("input", { value: params.get("tenant"), spellcheck: "false", autocomplete: "off" });
      const show = () => {
        const { kind, name } = owners[owner.selectedIndex];
        location.hash = href("history", { tenant: tenant.value || null, kind, owner: name, id: id.value });
      };
      const fields = [field("Type", owner), field("Id", id), field("Tenant, if any", tenant)];
      return [owners.length > 0 && form("Show history", show, ...fields)];
    },
    10 * POLL_MS,
  ).element;
}

/** @param {Visit} visit @returns {Child[]} */
function historyView(visit) {
  const { params, signal } = visit;
  const [tenant, kind, owner, id] = ["tenant", "kind", "owner", "id"].map((key) => params.get(key));
  const top = [heading("History", "The events of one aggregate or saga, newest first."), entityForm(visit)];
  if (id === null) return [...top, latestRecords(signal, 15)];

  const load = () => read("history", { tenant, kind, owner, id, until: params.get("until") });
  const { element } = live(signal, load, (listing) => {
    if (listing.last === "0") return [empty("No events", `The ${kind} ${owner} has recorded nothing under this id.`)];
    const partition = h("a", { href: href("nodes") }, `partition ${listing.partition}`);
    const facts = h("p", { class: "quiet" }, `${counted(listing.last, "event")} · `, partition);
    return [
      h("div", { class: "spread" }, h("h2", {}, `${owner} `, stored(id), tenantOf({ tenant })), facts),
      recordTable("Events", listing.entries, true),
      listingPager("history", { tenant, kind, owner, id }, listing),
    ];
  });
  return [...top, element];
}
