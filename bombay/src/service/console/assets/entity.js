// The page of one aggregate, saga or workflow instance: its state, what belongs to it, and its history.

/** A state is folded anew this often even if it has no new event, since a person may have been forgotten. */
const STATE_KEPT_MS = 30_000;

/** @param {Row[]} rows @param {boolean} namesTenants */
function rowTable(rows, namesTenants) {
  /** @param {Row} row */
  const nameOf = (row) => h("div", {}, h("strong", {}, row.projection), h("div", {}, stored(row.key), namesTenants && tenantOf(row)));
  return table("Rows", rows, [
    ["Projection and key", nameOf, "name lead"],
    ["Content", ({ text }) => payloadOf(text), "prose"],
  ]);
}

/** @param {Related[]} related */
function relatedTable(related) {
  return table("Related", related, [
    ["Instance", ({ entity }) => entityLink(entity), "name lead"],
    ["Kind", ({ entity, is_workflow }) => (is_workflow ? "workflow" : entity.kind), "tight quiet"],
    ["Status", ({ status }) => status && statusBadge(status), "tight lead"],
    ["Details", ({ details }) => details.length > 0 && stored(details.join("\n")), "prose"],
  ]);
}

/** @param {Params} subject @param {Answers["state"] | string} state @param {string} last */
function stateCard(subject, state, last) {
  if (typeof state === "string") return section("State", h("p", { class: "notice bad" }, stored(state)));
  const version = BigInt(state.version);
  /** @param {bigint} wanted */
  const at = (wanted) => href("entity", { ...subject, version: String(wanted) });
  const isLatest = state.version === last;
  const about = h(
    "p",
    { class: "quiet" },
    isLatest ? "Now, at version " : "At version ",
    `${grouped(version)}`,
    " ",
    state.has_ended && badge("", "ended"),
    state.time && h("br"),
    state.time && moment(state.time),
  );
  const steps = pager(
    ["Earlier", version > 1n && at(version - 1n)],
    ["Later", !isLatest && at(version + 1n)],
    ["Now", !isLatest && href("entity", subject)],
  );
  return section(
    "State",
    h("div", { class: `card state${isLatest ? "" : " past"}` }, h("div", { class: "spread" }, about, steps), h("pre", {}, stored(compacted(state.text)))),
  );
}

/** @param {Visit} visit @returns {Child[]} */
function entityView({ params, signal }) {
  const [tenant, kind, owner, id, version] = ["tenant", "kind", "owner", "id", "version"].map((key) => params.get(key));
  const subject = { tenant, kind, owner, id };
  const place = h("span");
  /** @type {ReturnType<typeof actor>} */
  const operator = actor(() => page.refresh());
  /** @type {{ of: string, at: number, state: Answers["state"] | string } | undefined} */
  let kept;

  const load = async () => {
    const entity = await read("entity", subject);
    const hasState = !entity.is_workflow && !entity.is_purged && entity.version !== "0";
    if (hasState && (kept?.of !== entity.version || Date.now() - kept.at > STATE_KEPT_MS)) {
      const state = await read("state", { ...subject, until: version ?? entity.version }).catch((error) =>
        error instanceof Fault && error.status === 409 ? `It cannot be folded: ${error.message}` : Promise.reject(error),
      );
      kept = { of: entity.version, at: Date.now(), state };
    }
    return { ...entity, state: hasState && kept?.state };
  };

  const page = live(signal, load, (entity) => {
    const { rows, related, deadlines, letters, timeline, state } = entity;
    place.replaceChildren(`${entity.is_workflow ? "Workflow" : capitalised(kind ?? "")} in `, h("a", { href: href("nodes") }, `partition ${entity.partition}`));
    if (entity.version === "0" && !timeline && !letters.length) {
      return [empty("No events", `The ${kind} ${owner} has recorded nothing under this id.`)];
    }
    const shownInSteps = timeline?.steps.map(({ letter }) => letter) ?? [];
    const cards = letters
      .filter((_, index) => !shownInSteps.includes(index))
      .map((letter) => letterCard(letter, letterButtons(letter, operator, signal)));
    return [
      entity.is_purged && h("p", { class: "notice" }, "It has been purged. Only its id is left."),
      cards.length > 0 && section("Dead letters", h("ul", { class: "stack" }, ...cards)),
      ...(timeline ? drawWorkflow(subject, timeline, letters, operator, signal) : []),
      (state || rows.length > 0) &&
        h(
          "div",
          { class: "halves" },
          state && stateCard(subject, state, entity.version),
          rows.length > 0 && section(version ? "Rows, as they are now" : "Rows", rowTable(rows, false)),
        ),
      related.length > 0 && section(kind === "aggregate" ? "Sagas and workflows" : "Related", relatedTable(related)),
      deadlines.length > 0 && section("Deadlines", deadlineTable(deadlines)),
    ];
  });

  const loadHistory = () => read("history", { ...subject, until: params.get("until") });
  const history = live(signal, loadHistory, (listing) => [
    listing.entries.length > 0 &&
      section(
        `History, ${counted(listing.last, "record")}`,
        recordTable("Events", listing.entries, subject),
        listingPager("entity", { ...subject, version }, listing),
      ),
  ]);
  const title = h("span", {}, `${owner} `, stored(id ?? ""));
  return [heading(title, h("span", {}, place, tenant !== null && ", of the tenant ", tenant && stored(tenant))), operator.element, page.element, history.element];
}
