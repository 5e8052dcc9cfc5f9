// The Log view: every record, or those that match a filter.

/** The filter's parameters in the address. */
const FILTERS = ["owner", "name", "tenant", "correlation", "from", "to"];
const LOG_PAGE = 50;
/** After this many requests for one page, the operator is asked whether to search on. */
const MAX_STRETCHES = 50;

/** @param {URLSearchParams} params */
function filterForm(params) {
  const owner = ownerChoice(params.get("owner"), ({ kind }) => ["aggregate", "saga", "workflow"].includes(kind));
  const names = h("datalist", { id: "event-names" });
  mapOfBus().then(({ parts }) => {
    const all = new Set(parts.flatMap(({ events }) => events.map(([, name]) => name)));
    names.append(...[...all].map((value) => h("option", { value })));
  }, ignore);
  const name = textInput(params.get("name"), { list: "event-names" });
  const [tenant, correlation] = [textInput(params.get("tenant")), textInput(params.get("correlation"))];
  const [from, to] = ["from", "to"].map((key) =>
    h("input", { type: "datetime-local", step: 1, max: "9999-12-30T00:00", value: localOf(params.get(key)) }),
  );
  const show = () => {
    const texts = Object.entries({ owner, name, tenant, correlation }).map(([key, it]) => [key, it.value.trim() || null]);
    const times = Object.entries({ from, to }).map(([key, it]) => [key, it.value ? instantOf(it.value) : null]);
    location.hash = href("log", Object.fromEntries([...texts, ...times]));
  };
  const fields = [
    field("Type", owner),
    field("Event", name),
    field(`From (${zone})`, from),
    field(`Before (${zone})`, to),
    field("Tenant", tenant),
    field("Correlation id", correlation),
  ];
  const open = FILTERS.some((key) => params.has(key)) || !NARROW.matches;
  return h("details", { class: "filter", open }, h("summary", {}, "Filter"), form("Filter", show, ...fields, names));
}

/** The service reads a stretch of the log for each request, so this asks until it has a page. @param {Visit} visit */
function matchingRecords({ params, signal }) {
  const filter = Object.fromEntries([...FILTERS, "whole"].map((key) => [key, params.get(key)]));
  const start = params.get("until");
  /** @type {Answers["matches"] | undefined} */
  let found;
  let stretches = 0;
  const isSearching = () => Boolean(found?.older) && (found?.entries.length ?? 0) < LOG_PAGE && stretches < MAX_STRETCHES;

  const load = async () => {
    if (found && isSearching()) {
      const { entries, older } = await read("matches", { ...filter, until: found.older });
      found = { ...found, entries: [...found.entries, ...entries], older };
      stretches++;
    } else if (!found || start === null) {
      const news = await read("matches", { ...filter, until: start, after: found?.head });
      // If the news alone is more than one request reads, the page begins anew with it.
      if (!found || news.older) [found, stretches] = [news, 1];
      else found = { ...found, head: news.head, entries: [...news.entries, ...found.entries] };
    }
    if (found.entries.length > LOG_PAGE) {
      found = { ...found, older: found.entries[LOG_PAGE].position, entries: found.entries.slice(0, LOG_PAGE) };
    }
    if (isSearching() && !signal.aborted) setTimeout(() => list.refresh());
    return { entries: found.entries, older: found.older, isSearching: isSearching() };
  };

  const list = live(signal, load, ({ entries, older, isSearching }) => {
    const isByTime = (filter.from || filter.to) && !filter.whole;
    return [
      entries.length > 0 && recordTable("Records", entries),
      !entries.length && !older && empty("No such records", "Nothing in the log matches this filter."),
      older &&
        entries.length < LOG_PAGE &&
        h("p", { class: "notice" }, `${isSearching ? "Searching" : "Searched"} back to position ${grouped(older)}…`),
      isByTime &&
        h(
          "p",
          { class: "quiet" },
          "History that was backfilled or moved here stands apart from other records of its time. To find that too, ",
          h("a", { href: href("log", { ...filter, whole: "true" }) }, "search the whole log"),
          ".",
        ),
      pager(
        ["Newest", start && href("log", filter)],
        ["Older", !isSearching && older && href("log", { ...filter, until: older })],
      ),
    ];
  });
  return list.element;
}

/** @param {Visit} visit */
function allRecords({ params, signal }) {
  const load = () => read("log", { until: params.get("until") });
  return live(signal, load, (listing) => [
    listing.entries.length ? recordTable("Records", listing.entries) : emptyLog(),
    listingPager("log", {}, listing),
  ]).element;
}

/** @param {Visit} visit @returns {Child[]} */
function logView(visit) {
  return [
    heading("Log", "Every record, newest first. A position leads to its causes."),
    filterForm(visit.params),
    FILTERS.some((key) => visit.params.has(key)) ? matchingRecords(visit) : allRecords(visit),
  ];
}
