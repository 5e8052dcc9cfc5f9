// The Dead letters view: records that a consumer could not handle, which an operator can retry or discard.

/** @param {Answers["progress"]} progress */
function letterCount({ letters, has_more_letters }) {
  return grouped(letters) + (has_more_letters ? "+" : "");
}

/** @param {Letter} letter */
function letterName({ consumer, record }) {
  return `#${record.position} of ${consumer}`;
}

/**
 * Whether a live view stored this dead letter. It is then about a row, and its record only shows when the row failed.
 * @param {Letter} letter
 */
function isOfView({ consumer }) {
  return consumer.startsWith("view:");
}

/** @param {Letter} letter @param {AbortSignal} signal @returns {Promise<boolean>} */
function confirmDiscard(letter, signal) {
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence" },
    h("h2", { id: "question" }, "Discard this dead letter?"),
    h("p", {}, h("strong", {}, stored(letterName(letter)))),
    h(
      "p",
      { id: "consequence", class: "quiet" },
      isOfView(letter)
        ? "This does not mend the row, and the view may report it again."
        : "The consumer will never handle this record, and that cannot be undone. The record stays in the log.",
      letter.parks_its_key && " What waits behind it goes ahead.",
    ),
    h(
      "div",
      { class: "actions" },
      button("Keep it", () => dialog.close(), { autofocus: true }),
      button("Discard", () => dialog.close("discard"), { class: "danger primary" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "discard");
    });
  });
}

/** @param {Letter} letter @param {(action: "retry" | "discard", letter: Letter) => void} act */
function letterCard(letter, act) {
  const { consumer, record, reason, attempts, time, retry_at } = letter;
  const actions = h(
    "div",
    { class: "actions" },
    button("Retry", () => act("retry", letter), { "aria-label": `Retry ${letterName(letter)}` }),
    button("Discard…", () => act("discard", letter), {
      "aria-label": `Discard ${letterName(letter)}`,
      class: "danger",
    }),
  );
  const title = h(
    "h2",
    {},
    h("a", { href: href("letters", { consumer }), title: "Only this consumer's" }, stored(consumer)),
  );
  const subject = isOfView(letter)
    ? [h("span", {}, "A live view could not show this row as of ", positionLink(record.position))]
    : [positionLink(record.position), recordName(record), ownerOf(record), contentOf(record)];
  const state = attempts ? letter.parks_its_key && badge("warn", "parks its key") : badge("", "waiting");
  return h(
    "li",
    { class: "card letter" },
    h("div", { class: "spread" }, h("div", { class: "line" }, title, state), actions),
    h("p", { class: attempts ? "reason" : "quiet" }, stored(reason)),
    h("div", { class: "line" }, ...subject),
    h(
      "p",
      { class: "quiet" },
      attempts ? `${counted(attempts, "attempt")}, the last ` : "Parked ",
      relative(time),
      retry_at && h("span", {}, " · next attempt ", relative(retry_at)),
    ),
  );
}

/** @param {Visit} visit @returns {Child[]} */
function lettersView({ params, signal }) {
  const [consumer, after_consumer, after_position] = ["consumer", "after_consumer", "after_position"].map((key) =>
    params.get(key),
  );
  const outcome = outcomes();
  /** @type {Set<string>} */
  const underWay = new Set();

  /** @param {"retry" | "discard"} action @param {Letter} letter */
  const act = async (action, letter) => {
    const name = letterName(letter);
    if (underWay.has(name) || (action === "discard" && !(await confirmDiscard(letter, signal)))) return;
    underWay.add(name);
    outcome.say("", `${action === "retry" ? "Retrying" : "Discarding"} ${name}…`);
    try {
      await call("POST", `letters/${action}`, { consumer: letter.consumer, position: letter.record.position });
      const retried = isOfView(letter) ? "is tried again, and comes back if it still fails" : "was handled";
      outcome.say("good", `${name} ${action === "retry" ? retried : "was discarded"}.`);
    } catch (error) {
      const status = error instanceof Fault ? error.status : 0;
      if (status === 404) outcome.say("", `${name} was gone already.`);
      else if (status === 0 || status >= 500)
        outcome.say("bad", `What became of ${name} is not known: ${messageOf(error)}`);
      else outcome.say("bad", `${name} is still a dead letter: ${messageOf(error)}`);
    }
    underWay.delete(name);
    getSelection()?.removeAllRanges();
    await Promise.all([list.refresh(), refreshProgress()]);
    if (document.activeElement === document.body) outcome.element.focus({ preventScroll: true });
  };

  const load = () => read("letters", { consumer, after_consumer, after_position });
  const list = live(signal, load, ({ letters, has_more }) => {
    const last = letters.at(-1);
    const next = last && has_more && { consumer, after_consumer: last.consumer, after_position: last.record.position };
    return [
      last
        ? h("ul", { class: "stack", "aria-label": "Dead letters" }, ...letters.map((letter) => letterCard(letter, act)))
        : empty(
            after_consumer ? "No more dead letters" : "No dead letters",
            "A record that a consumer cannot handle waits here.",
          ),
      pager(["First", after_consumer && href("letters", { consumer })], ["Next", next ? href("letters", next) : null]),
    ];
  });
  const filter =
    consumer !== null &&
    h("p", {}, "Only those of ", stored(consumer), ". ", h("a", { href: href("letters") }, "Show all"));
  return [
    heading("Dead letters", "Records that could not be handled, by consumer and oldest first."),
    filter,
    outcome.element,
    list.element,
  ];
}
