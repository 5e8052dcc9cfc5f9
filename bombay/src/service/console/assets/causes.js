// The Causes view: the records that led to one record, and those that followed from it.

/** Deeper levels are not indented further, so that a long chain stays on the page. */
const MAX_INDENT = 10;

/** @param {Answers["causes"]} tree */
function treeOf({ causes, subject, effects }) {
  const root = h("ul", { class: "tree", "aria-label": "Causes and effects" });
  /** @type {Map<string | null | undefined, { list: HTMLElement, depth: number }>} */
  const places = new Map();
  for (const entry of [...causes, subject, ...effects]) {
    const { list, depth } = places.get(entry.stamp?.cause) ?? { list: root, depth: 0 };
    const when = entry.stamp && h("span", { class: "quiet when" }, moment(entry.stamp.time));
    const command =
      entry.stamp?.command && h("span", { class: "quiet" }, `for ${entry.stamp.command}`, senderOf(entry));
    const line = h(
      "div",
      { class: "line" },
      positionLink(entry.position),
      recordName(entry),
      ownerOf(entry),
      command,
      when,
    );
    const below = h("ul", { class: depth >= MAX_INDENT && "flat" });
    const card = h("div", { class: "card", "aria-current": entry === subject && "true" }, line, contentOf(entry));
    list.append(h("li", {}, card, below));
    places.set(entry.position, { list: below, depth: depth + 1 });
  }
  return root;
}

/** @param {Entry} entry */
function factsOf({ position, version, stamp }) {
  /** @param {string | null | undefined} fact */
  const text = (fact) => fact && stored(fact);
  const facts = definitions({
    Position: position,
    Version: version,
    Time: stamp && moment(stamp.time),
    Command: text(stamp?.command),
    "Command id": text(stamp?.command_id),
    Principal: text(stamp?.principal),
    "Correlation id": stamp && h("a", { href: href("log", { correlation: stamp.correlation_id }) }, stamp.correlation_id),
    "Trace id": text(stamp?.trace_id),
  });
  return h("aside", { class: "card facts", "aria-label": "Metadata" }, h("h2", {}, "Metadata"), facts);
}

/** @param {Answers["causes"] | null} tree @returns {Child[]} */
function drawCauses(tree) {
  if (!tree) return [empty("No such record", "Nothing stands at this position of the log.")];
  const earlier =
    tree.has_more_causes &&
    h("p", { class: "notice" }, "The chain goes further back. Open its first record to follow it.");
  const bound = tree.is_cut
    ? h(
        "p",
        { class: "notice" },
        "The search for effects stopped at its bound. Open an effect to search on from there.",
      )
    : h(
        "p",
        { class: "quiet" },
        `Effects are sought in the ${grouped(tree.window)} positions after each record, ` +
          "and in the streams that it leads to.",
      );
  return [
    h("div", { class: "beside" }, h("div", { class: "stack" }, earlier, treeOf(tree), bound), factsOf(tree.subject)),
  ];
}

/** @param {Visit} visit @returns {Child[]} */
function causesView({ params, signal }) {
  const position = params.get("position");
  const load = () =>
    read("causes", { position }).catch((error) =>
      error instanceof Fault && error.status === 404 ? null : Promise.reject(error),
    );
  const tree = () => {
    // This is polled less often than the rest, because the search for effects is the console's costliest read.
    const { element, loaded } = live(signal, load, drawCauses, 5 * POLL_MS);
    loaded.then(() => element.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }));
    return element;
  };
  return [
    heading("Causes", "From the command that began it all, through one record, to what came of it."),
    position === null ? latestRecords(signal, 15) : tree(),
  ];
}
