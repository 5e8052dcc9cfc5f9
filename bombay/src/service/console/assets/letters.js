// The Dead letters view: records that a consumer could not handle, which an operator can retry or discard.

/** @param {Answers["progress"]} progress */
function letterCount({ letters, has_more_letters }) {
  return grouped(letters) + (has_more_letters ? "+" : "");
}

/** @param {Letter} letter */
function letterName({ consumer, record }) {
  return `#${record.position} of ${consumer}`;
}

/** @param {Letter[]} letters @returns {Letters} */
function listed(letters) {
  return { listed: letters.map(({ consumer, record }) => ({ consumer, position: record.position })) };
}

const FOR_GOOD = "A consumer never handles a discarded record, and that cannot be undone. The record stays in the log.";

/** @param {Letter} letter @param {ReturnType<typeof actor>} operator @param {AbortSignal} signal */
function letterButtons(letter, { act }, signal) {
  const name = letterName(letter);
  const discard = async () => {
    const consequence = letter.row === null ? FOR_GOOD : "This does not mend the row, and the view may report it again.";
    const behind = letter.parks_its_key && " What waits behind it goes ahead.";
    if (await confirmed(signal, "Discard", `Discard ${name}?`, consequence, behind)) {
      await act(`discarding ${name}`, { discard: listed([letter]) });
    }
  };
  return h(
    "div",
    { class: "actions" },
    button("Retry", () => act(`the retry of ${name}`, { retry: listed([letter]) }), { "aria-label": `Retry ${name}` }),
    button("Discard…", discard, { "aria-label": `Discard ${name}`, class: "danger" }),
  );
}

/** @param {Letter} letter */
function attemptsOf({ attempts, time, retry_at }) {
  return h(
    "p",
    { class: "quiet" },
    attempts ? `${counted(attempts, "attempt")} · last tried ` : "Parked ",
    relative(time),
    retry_at && h("span", {}, " · next attempt ", relative(retry_at)),
  );
}

/** A view's letter is about a row. Its record is of use only if it is of the row's own instance. @param {Letter} letter */
function subjectOf({ record, row }) {
  if (row === null) return [positionLink(record.position), recordName(record), ownerOf(record), contentOf(record)];
  const link =
    record.entity && (row === record.id || row.startsWith(`${record.id}/`))
      ? entityLink(record.entity)
      : h("a", { href: href("search", { text: row, tenant: record.tenant }) }, stored(row));
  return [h("span", {}, "A live view could not show the row of ", link, tenantOf(record))];
}

/** @param {Letter} letter @param {Child} buttons @param {Child} checkbox */
function letterCard(letter, buttons, checkbox = null) {
  const { consumer, reason, attempts } = letter;
  const title = h("h2", {}, h("a", { href: href("letters", { consumer }), title: "Only this consumer's" }, stored(consumer)));
  const state = attempts ? letter.parks_its_key && badge("warn", "parks its key") : badge("", "waiting");
  return h(
    "li",
    { class: "card letter" },
    h("div", { class: "line" }, checkbox, title, state),
    h("p", { class: attempts ? "reason" : "quiet" }, stored(reason)),
    h("div", { class: "line" }, ...subjectOf(letter)),
    attemptsOf(letter),
    buttons,
  );
}

/** @param {Visit} visit @returns {Child[]} */
function lettersView({ params, signal }) {
  const [consumer, after_consumer, after_position] = ["consumer", "after_consumer", "after_position"].map((key) =>
    params.get(key),
  );
  const operator = actor(() => list.refresh());
  /** The ticked letters, by their names. @type {Map<string, Letter>} */
  const ticked = new Map();

  /** The ticked letters or, if there are none, all that this view lists on any page. @returns {[string, Letters]} */
  const selection = () => {
    if (ticked.size) return [counted(ticked.size, "dead letter"), listed([...ticked.values()])];
    return consumer === null ? ["all dead letters", "all"] : [`all dead letters of ${consumer}`, { of: consumer }];
  };
  const retry = button("", () => operator.act(`the retry of ${selection()[0]}`, { retry: selection()[1] }));
  const discard = button("", () => discardMany(), { class: "danger" });
  const discardMany = async () => {
    const [name, letters] = selection();
    const behind = !ticked.size && " Those that only wait behind another are kept, and go ahead.";
    if (await confirmed(signal, "Discard", `Discard ${name}?`, FOR_GOOD, behind)) {
      await operator.act(`discarding ${name}`, { discard: letters });
    }
  };
  const bar = h("div", { class: "actions", hidden: true }, retry, discard);
  const showSelection = () => {
    const which = ticked.size ? `${ticked.size} selected` : "all";
    [retry.textContent, discard.textContent] = [`Retry ${which}`, `Discard ${which}…`];
  };
  /** @param {Letter} letter */
  const checkbox = (letter) => {
    const name = letterName(letter);
    const input = h("input", { type: "checkbox", checked: ticked.has(name), "aria-label": `Select ${name}` });
    input.addEventListener("change", () => {
      if (input.checked) ticked.set(name, letter);
      else ticked.delete(name);
      showSelection();
    });
    return input;
  };

  const load = () => read("letters", { consumer, after_consumer, after_position });
  const list = live(signal, load, ({ letters, has_more }) => {
    for (const name of ticked.keys()) if (!letters.map(letterName).includes(name)) ticked.delete(name);
    showSelection();
    bar.hidden = !letters.length;
    const last = letters.at(-1);
    const next = last && has_more && { consumer, after_consumer: last.consumer, after_position: last.record.position };
    const cards = letters.map((letter) => letterCard(letter, letterButtons(letter, operator, signal), checkbox(letter)));
    return [
      last
        ? h("ul", { class: "stack", "aria-label": "Dead letters" }, ...cards)
        : empty(after_consumer ? "No more dead letters" : "No dead letters", "A record that a consumer cannot handle waits here."),
      pager(["First", after_consumer && href("letters", { consumer })], ["Next", next ? href("letters", next) : null]),
    ];
  });
  const filter =
    consumer !== null && h("p", {}, "Only those of ", stored(consumer), ". ", h("a", { href: href("letters") }, "Show all"));
  return [
    h("div", { class: "spread wraps" }, heading("Dead letters", "Records that could not be handled, by consumer and oldest first."), bar),
    filter,
    operator.element,
    list.element,
  ];
}
