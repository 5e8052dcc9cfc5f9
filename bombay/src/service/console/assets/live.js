// Parts of a view that keep themselves up to date.

const POLL_MS = 2000;

/** @typedef {{ params: URLSearchParams, signal: AbortSignal }} Visit The signal aborts when the view is left. */

let isPaused = false;

/**
 * Runs `step` now and after each interval, except while paused or while the tab is hidden. Steps never overlap.
 * @param {AbortSignal} signal @param {number} interval @param {() => Promise<void>} step
 */
function poll(signal, interval, step) {
  let last = Promise.resolve();
  const run = () => (last = last.then(() => (signal.aborted ? undefined : step())).catch(reportError));
  const again = async () => {
    if (!isPaused && !document.hidden) await run();
    if (!signal.aborted) setTimeout(again, interval);
  };
  run().then(() => setTimeout(again, interval));
  return { loaded: last, refresh: run };
}

/** Whether redrawing the element now would lose a click or a selection of text. @param {Element} element */
function isInUse(element) {
  const selection = getSelection();
  return element.matches(":active") || (selection?.type === "Range" && element.contains(selection.anchorNode));
}

/**
 * Replaces the children, and keeps the keyboard focus and the scroll position.
 * @param {Element} parent @param {Child[]} children
 */
function redraw(parent, children) {
  /** @param {Element} control */
  const identity = (control) => control.getAttribute("href") ?? control.getAttribute("aria-label");
  const controls = () => [...parent.querySelectorAll("a, button")];
  const focused = controls().find((control) => control === document.activeElement);
  const twins = () => controls().filter((control) => focused && identity(control) === identity(focused));
  const rank = focused ? twins().indexOf(focused) : -1;
  const scrolled = parent.querySelector(".scrolls")?.scrollLeft ?? 0;
  parent.replaceChildren();
  fill(parent, {}, children);
  parent.querySelector(".scrolls")?.scrollTo(scrolled, 0);
  const heir = twins()[rank];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Polls `load`, and draws its result whenever that changes. After a failure the last result stays, below the error.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(answer: T) => Child[]} draw
 * @param {number} interval
 */
function live(signal, load, draw, interval = POLL_MS) {
  const trouble = h("div", { role: "alert" });
  const content = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  let drawn = "";
  const polling = poll(signal, interval, async () => {
    try {
      const answer = await load();
      trouble.replaceChildren();
      if (JSON.stringify(answer) === drawn || isInUse(content)) return;
      drawn = JSON.stringify(answer);
      redraw(content, draw(answer));
    } catch (error) {
      const text = `${drawn ? "This is out of date" : "This cannot be shown"}: ${messageOf(error)}`;
      if (trouble.textContent !== text) trouble.replaceChildren(h("p", { class: "notice bad" }, stored(text)));
      if (!drawn) content.replaceChildren();
    }
  });
  return { element: h("div", { class: "stack" }, trouble, content), ...polling };
}

/** A status line in which a view reports the outcome of an operator's action. */
function outcomes() {
  const element = h("div", { role: "status", class: "outcome", tabindex: -1 });
  /** @param {string} tone @param {string} text */
  const say = (tone, text) => element.replaceChildren(h("p", { class: `notice ${tone}` }, stored(text)));
  return { element, say };
}
