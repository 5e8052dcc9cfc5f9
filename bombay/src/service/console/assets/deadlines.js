// The Deadlines view: the deadlines and schedules that have yet to fire.

/** @param {Pending[]} pending */
function deadlineTable(pending) {
  return table("Pending deadlines", pending, [
    ["Due", ({ at }) => moment(at), "tight"],
    ["From now", ({ at }) => relative(at), "tight quiet"],
    ["Name", ({ name, saga }) => h("span", {}, h("strong", {}, stored(name)), " ", !saga && badge("", "schedule")), "lead"],
    ["Of", (due) => h("span", {}, due.saga && entityLink(due.saga), tenantOf(due)), "lead"],
    [
      "Set by",
      ({ saga, set_by }) => saga && h("a", { href: href("entity", { ...saga, until: set_by }) }, `version ${set_by}`),
      "tight",
    ],
  ]);
}

/** @param {Visit} visit @returns {Child[]} */
function deadlinesView({ params, signal }) {
  const [day, cursor] = [params.get("from"), params.get("cursor")];
  const input = h("input", { type: "date", value: day, max: "9999-12-30" });
  const show = () => (location.hash = href("deadlines", { from: input.value || null }));
  const load = () => read("deadlines", { from: day && instantOf(`${day}T00:00`), cursor });
  /** @param {Answers["deadlines"]} page */
  const draw = ({ pending, next }) => [
    pending.length
      ? deadlineTable(pending)
      : next
        ? empty("None in this stretch of the queue", "It holds only the expiry of command ids. Go on to later entries.")
        : empty(
            "No pending deadlines",
            day || cursor ? "Nothing is due from here on." : "No saga or schedule is waiting for a time.",
          ),
    pager(
      ["Soonest", (day || cursor) && href("deadlines")],
      ["Later", next && href("deadlines", { from: day, cursor: next })],
    ),
  ];
  return [
    heading("Deadlines", "The deadlines of sagas, and schedules, that have yet to fire. Soonest first."),
    form("Show deadlines", show, field(`Due on or after (${zone})`, input)),
    live(signal, load, draw, 2 * POLL_MS).element,
  ];
}
