// Parts of a view that keep themselves up to date.

const POLL_MS = 2000;
/** An answer that takes this much longer than the interval between polls is late. */
const GRACE_MS = 1000;

/** @typedef {{ params: URLSearchParams, signal: AbortSignal }} Visit The signal aborts when the view is left. */

/** The first load of each part of the present view. @type {Promise<void>[]} */
const firstLoads = [];

/**
 * Runs `step` now and after each interval, except while frozen or while the tab is hidden. Steps never overlap.
 * @param {AbortSignal} signal @param {number} interval @param {() => Promise<void>} step
 */
function poll(signal, interval, step) {
  let last = Promise.resolve();
  const run = () => (last = last.then(() => (signal.aborted ? undefined : step())).catch(reportError));
  const again = async () => {
    if (!frozenAt && !document.hidden) await run();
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
  const controls = () => [...parent.querySelectorAll("a, button, input")];
  const focused = controls().find((control) => control === document.activeElement);
  const twins = () => controls().filter((control) => focused && identity(control) === identity(focused));
  const rank = focused ? twins().indexOf(focused) : -1;
  const panes = () => [...parent.querySelectorAll(".scrolls, pre")];
  const places = panes().map(({ scrollLeft, scrollTop }) => ({ left: scrollLeft, top: scrollTop }));
  parent.replaceChildren();
  fill(parent, {}, children);
  panes().forEach((pane, index) => pane.scrollTo(places[index]));
  const heir = twins()[rank];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Polls `load`, and draws its result whenever that changes. After a failure the last result stays, as out of date.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(answer: T) => Child[]} draw
 * @param {number} interval
 */
function live(signal, load, draw, interval = POLL_MS) {
  const element = h("div", { class: "stack parts" }, h("p", { class: "loading" }, "Loading…"));
  const freshness = new Freshness(signal);
  let drawn = "";
  const polling = poll(signal, interval, async () => {
    try {
      const answer = await freshness.await(load(), Math.max(interval, POLL_MS) + GRACE_MS);
      if (JSON.stringify(answer) !== drawn) {
        if (drawn && element.matches(":active") && Date.now() - (freshness.asOf ?? 0) < 2 * interval) return;
        if (drawn && isInUse(element)) return freshness.doubt("updates wait while text is selected");
        drawn = JSON.stringify(answer);
        redraw(element, draw(answer));
      }
      freshness.confirm();
    } catch (error) {
      const text = `This cannot be shown: ${messageOf(error)}`;
      if (drawn) freshness.doubt(messageOf(error));
      else if (element.textContent !== text) redraw(element, [h("p", { class: "notice bad", role: "alert" }, stored(text))]);
    }
  });
  firstLoads.push(polling.loaded);
  return { element, ...polling };
}
