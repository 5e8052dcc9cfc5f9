// What the search box finds. If that is one thing, the console goes straight there.

/** @param {Answers["search"]["entities"][number]} hit @param {string[]} databases */
function addressOf({ entity, database }, databases) {
  return inDatabase(database, databases, href("entity", entity));
}

/** Where to go without asking, if the text can mean only one thing. @param {Answers["search"]} found @param {string[]} databases */
function onlyMeaning({ record, correlation, entities, gaps }, databases) {
  const exact = entities.filter(({ is_exact }) => is_exact);
  const aggregates = exact.filter(({ entity }) => entity.kind === "aggregate");
  // An aggregate's page lists the sagas and workflows that share its id.
  const named = aggregates.length ? aggregates : exact;
  const meanings = [
    ...named.map((hit) => addressOf(hit, databases)),
    ...(record ? [href("causes", { position: record.position })] : []),
    ...(correlation && !exact.length ? [href("log", { correlation })] : []),
  ];
  const isAlone = meanings.length === 1 && !gaps.length && (named.length > 0 || !entities.length);
  return isAlone ? meanings[0] : undefined;
}

/** @param {Answers["search"]} found @param {string[]} databases @returns {Child[]} */
function drawFound({ record, correlation, entities, rows, has_more, gaps }, databases) {
  const hits = table("Entities", entities, [
    [
      "Id",
      (hit) => h("a", { href: addressOf(hit, databases) }, `${hit.entity.owner} `, h("strong", {}, stored(hit.entity.id))),
      "lead",
    ],
    ["Tenant", ({ entity }) => entity.tenant !== null && stored(entity.tenant)],
    ["Database", ({ database }) => databases.length > 1 && database],
  ]);
  return [
    ...gaps.map((gap) => h("p", { class: "notice warn" }, stored(gap))),
    has_more && h("p", { class: "notice" }, `These are only the first ${entities.length}. Give more of the id.`),
    entities.length > 0 && section("Aggregates, sagas and workflows", hits),
    rows.length > 0 && section("Rows with this key", rowTable(rows, true)),
    record && section("The record at this position", recordTable("Record", [record])),
    correlation && h("p", {}, h("a", { href: href("log", { correlation }) }, "The records with this correlation id")),
    !record &&
      !correlation &&
      !entities.length &&
      !rows.length &&
      !gaps.length &&
      empty("Nothing found", "No id begins with this, and it is no position or correlation id. Capitals matter."),
  ];
}

/** @param {Visit} visit @returns {Child[]} */
function searchView({ params, signal }) {
  const [text, tenant] = [params.get("text") ?? "", params.get("tenant")];
  const narrowing = h("div");
  const load = async () => {
    const [found, { databases }] = await Promise.all([read("search", { text, tenant }), mapOfBus()]);
    const target = onlyMeaning(found, databases);
    if (target && !signal.aborted) location.replace(target);
    const hasTenants = tenant !== null || found.gaps.length || found.entities.some(({ entity }) => entity.tenant);
    if (hasTenants && !narrowing.firstChild) {
      const input = textInput(tenant);
      const show = () => (location.hash = href("search", { text, tenant: input.value.trim() || null }));
      narrowing.append(form("Narrow", show, field("Tenant", input)));
    }
    return { found, databases };
  };
  return [
    heading("Search", stored(text)),
    narrowing,
    live(signal, load, ({ found, databases }) => drawFound(found, databases), 30 * POLL_MS).element,
  ];
}
