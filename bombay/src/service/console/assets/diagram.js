// The system's diagram. It is drawn once, and after that only its rates and lags are updated.

const EVENT_ROW = 21;
/** The width that a box needs beside a name, for its padding and the widest rate. */
const FIGURE_ROOM = 84;

/** @param {Part} part */
function sizeOfPart(part) {
  const pen = /** @type {CanvasRenderingContext2D} */ (h("canvas").getContext("2d"));
  pen.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
  const widths = [part.name, ...part.events.map(([, name]) => name)].map((name) => pen.measureText(name).width);
  const width = Math.ceil(Math.max(56, ...widths)) + (part.kind === "command" || part.events.length ? FIGURE_ROOM : 56);
  if (part.kind === "command") return { width, height: 28 };
  return { width: Math.max(width, 140), height: 48 + (part.events.length && part.events.length * EVENT_ROW + 10) };
}

/** @param {Part} part */
function viewOfPart({ kind, name, has_history, consumers }) {
  if (has_history) return href(kind === "workflow" ? "workflows" : "log", { owner: name });
  if (kind === "command") return href("commands");
  if (consumers.length) return href("consumers");
  return kind === "deadline" ? href("deadlines") : kind === "events" ? href("log", { owner: name }) : null;
}

/** @param {Answers["map"]} map */
function diagram(map) {
  const { boxes, paths, width, height } = layOut(map, sizeOfPart);
  /** @type {[key: string, figure: SVGElement][]} */
  const figures = [];
  /** @param {string} key @param {number} x @param {number} y */
  const figure = (key, x, y) => {
    figures.push([key, svg("text", { class: "figure", x, y, "data-rate": key }, "–")]);
    return figures.at(-1)?.[1];
  };

  const edges = paths.map((link) => ({ ...link, element: svg("path", { class: "edge", d: link.path }) }));
  const nodes = boxes.map((box) => {
    const { part, width, height } = box;
    const [isPill, right, target] = [part.kind === "command", width - 12, viewOfPart(part)];
    const next = paths.filter(({ from }) => from === box).map(({ to }) => `${to.part.kind} ${to.part.name}`);
    // Rates are counted from the log. A part that only reads the log adds nothing to it, so it shows only a lag.
    const hasRate = ["command", "aggregate", "effect", "events", "saga", "workflow", "deadline"].includes(part.kind);
    const state = svg("text", { class: "figure", x: right, y: hasRate ? 37 : 18 });
    const element = svg(
      target ? "a" : "g",
      {
        class: `part of-${part.kind}`,
        href: target,
        role: !target && "group",
        transform: `translate(${box.x} ${box.y})`,
      },
      svg("title", {}, `${part.kind} ${part.name}${next.length ? `, which leads to ${next.join(", ")}` : ""}`),
      svg("rect", { width, height, rx: isPill ? 14 : 8 }),
      !isPill && svg("text", { class: "kind", x: 12, y: 18 }, part.kind),
      svg("text", { class: "title", x: 12, y: isPill ? 18.5 : 37 }, part.name),
      hasRate && figure(part.key, right, 18),
      state,
      part.events.length > 0 && svg("path", { class: "rule", d: `M0 48H${width}` }),
      ...part.events.flatMap(([key, name], row) => {
        const y = 68 + row * EVENT_ROW;
        return [svg("text", { x: 12, y }, name), figure(key, right, y)];
      }),
    );
    for (const [type, isNear] of Object.entries({
      pointerenter: true,
      focus: true,
      pointerleave: false,
      blur: false,
    })) {
      const touching = edges.filter(({ from, to }) => from === box || to === box);
      element.addEventListener(
        type,
        () => touching.forEach((edge) => edge.element.classList.toggle("near", isNear)),
        true,
      );
    }
    return { part, element, state };
  });

  /** @param {string} id */
  const arrow = (id) =>
    svg(
      "marker",
      { id, markerWidth: 8, markerHeight: 8, refX: 8, refY: 4, orient: "auto", markerUnits: "userSpaceOnUse" },
      svg("path", { d: "M0 0L8 4L0 8z" }),
    );
  const element = svg(
    "svg",
    { class: "diagram", viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "The system's diagram" },
    svg("defs", {}, arrow("arrow"), arrow("busy-arrow")),
    svg("g", { "aria-hidden": "true" }, ...edges.map(({ element }) => element)),
    ...nodes.map(({ element }) => element),
  );
  Object.assign(element.style, { maxWidth: `${width * 1.1}px`, minWidth: `${width * 0.8}px` });

  /** @param {(key: string) => number} rateOf @param {Command[]} commands */
  const showRates = (rateOf, commands) => {
    for (const [key, figure] of figures) {
      const own = commands.find(({ target, name }) => key === `command:${target}/${name}`);
      const [hasFailed, isRefused] = [own?.last_failure, own?.last_refusal].map((last) => isRecent(last ?? null));
      const trouble = hasFailed ? "failed" : isRefused && "refused";
      figure.textContent = (rateOf(key) === 0 && trouble) || perSecond(rateOf(key));
      if (own) figure.parentElement?.setAttribute("data-trouble", trouble || "");
      figure.classList.toggle("busy", rateOf(key) > 0);
    }
    for (const { from, to, element } of edges) {
      const isBusy = rateOf(from.part.key) > 0 && (to.part.consumers.length > 0 || rateOf(to.part.key) > 0);
      // Links overlap at their ends, so a busy one is moved to the end of the list, where it is drawn on top.
      if (element.classList.toggle("busy", isBusy)) element.parentElement?.append(element);
    }
  };
  /** @param {Consumer[]} consumers */
  const showConsumers = (consumers) => {
    for (const { part, element, state } of nodes) {
      const own = consumers.filter(({ name }) => part.consumers.includes(name));
      if (!own.length) continue;
      const [isStopped, letters] = [own.some(({ trouble }) => trouble), total(own.map(({ letters }) => letters))];
      const lag = largestLag(own).toLocaleString("en-US", { notation: "compact" });
      const isPaused = own.some(({ is_paused }) => is_paused);
      state.textContent = isStopped ? "stopped" : isPaused ? "paused" : letters ? `${letters} dead` : `lag ${lag}`;
      element.classList.toggle("troubled", isStopped || isPaused || letters > 0);
    }
  };
  return { element, showRates, showConsumers };
}
