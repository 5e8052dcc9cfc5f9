// Places the diagram's boxes in columns, left to right. A link that points back goes around the top.

/** @typedef {{ part: Part, width: number, height: number, column: number, x: number, y: number }} Box */

/**
 * Each kind of part has a fixed column, so a cycle in the graph needs no special handling when boxes are placed.
 * @type {Record<string, number | undefined>}
 */
const COLUMNS = {
  command: 0, aggregate: 1, effect: 1, events: 2, unique: 2,
  saga: 3, workflow: 3, projection: 3, mirror: 3, sink: 3, blobs: 3, accumulator: 3, deadline: 4,
};
const COLUMN_GAP = 52;
const ROW_GAP = 10;
const LANE_GAP = 9;
const MARGIN = 20;

/** @param {number[]} numbers */
function total(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/** @param {Box} box */
function middle(box) {
  return box.y + box.height / 2;
}

/**
 * Stacks a column's boxes in order, each as near as it can be to the y that is given for its middle. Boxes that would
 * overlap are moved as one group.
 * @param {[Box, number][]} wishes
 */
function stackNear(wishes) {
  /** @type {{ boxes: Box[], top: number, height: number }[]} */
  const runs = [];
  for (const [box, wish] of wishes) {
    let run = { boxes: [box], top: wish - box.height / 2, height: box.height + ROW_GAP };
    for (let above = runs.at(-1); above && above.top + above.height > run.top; above = runs.at(-1)) {
      const boxes = [...above.boxes, ...run.boxes];
      const top = (above.top * above.boxes.length + (run.top - above.height) * run.boxes.length) / boxes.length;
      run = { boxes, top, height: above.height + run.height };
      runs.pop();
    }
    runs.push(run);
  }
  for (let { boxes, top } of runs) {
    for (const box of boxes) {
      box.y = top;
      top += box.height + ROW_GAP;
    }
  }
}

/** @param {Answers["map"]} map @param {(part: Part) => { width: number, height: number }} sizeOf */
function layOut(map, sizeOf) {
  /** @type {Box[]} */
  const boxes = map.parts.map((part) => ({ part, ...sizeOf(part), column: COLUMNS[part.kind] ?? 0, x: 0, y: 0 }));
  const links = map.links.map(([from, to]) => ({ from: boxes[from], to: boxes[to] }));
  for (const { from, to } of links) {
    if (COLUMNS[to.part.kind] === undefined) to.column = Math.max(to.column, from.column + 1);
  }
  const loops = links.filter(({ from, to }) => to.column <= from.column && from.part.kind !== "deadline");
  const lanes = [...new Set(loops.map(({ from }) => from))];
  const gutter = lanes.length * LANE_GAP;

  /** @param {Box} box */
  const loopsFirst = (box) => (loops.some(({ from, to }) => from === box || to === box) ? 0 : 1);
  /** @param {Box} box */
  const targetOf = (box) => boxes.indexOf(links.find(({ from }) => from === box)?.to ?? box);
  /** @param {Box} box */
  const wishOf = (box) => {
    const sources = links.filter(({ from, to }) => to === box && from.column < box.column);
    return total(sources.map(({ from }) => middle(from))) / (sources.length || 1);
  };
  let x = MARGIN + gutter + (lanes.length ? 12 : 0);
  for (const index of [...new Set(boxes.map((box) => box.column))].sort((a, b) => a - b)) {
    const column = boxes.filter((box) => box.column === index);
    column.sort((a, b) => (index ? wishOf(a) - wishOf(b) : targetOf(a) - targetOf(b)) || loopsFirst(a) - loopsFirst(b));
    stackNear(column.map((box) => [box, wishOf(box)]));
    const width = Math.max(...column.map((box) => box.width));
    for (const box of column) Object.assign(box, { x, width });
    x += width + COLUMN_GAP + (column.some((box) => lanes.includes(box)) ? gutter : 0);
  }
  const lift = MARGIN + gutter + (lanes.length ? 8 : 0) - Math.min(...boxes.map((box) => box.y));
  for (const box of boxes) box.y += lift;

  lanes.sort((a, b) => a.y - b.y);
  const paths = links.map((link) => {
    const reach = (lanes.indexOf(link.from) + 1) * LANE_GAP;
    const isMutual = links.some(({ from, to }) => from === link.to && to === link.from);
    const path = loops.includes(link) ? around(link, reach, MARGIN + gutter - reach) : across(link, isMutual);
    return { ...link, path };
  });
  const width = Math.max(0, ...boxes.map((box) => box.x + box.width + (lanes.includes(box) ? gutter + 6 : 0)));
  return {
    boxes,
    paths,
    width: width + MARGIN,
    height: Math.max(0, ...boxes.map((box) => box.y + box.height)) + MARGIN,
  };
}

/** @param {{ from: Box, to: Box }} link @param {boolean} isMutual */
function across({ from, to }, isMutual) {
  const isForward = from.column < to.column;
  const shift = isMutual ? (isForward ? 0 : 11) : 0;
  const [x1, x2] = isForward ? [from.x + from.width, to.x] : [from.x, to.x + to.width];
  const [y1, y2, bend] = [middle(from) + shift, middle(to) + shift, (x1 + x2) / 2];
  const neck = x2 + (isForward ? -8 : 8);
  return `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${neck} ${y2}H${x2}`;
}

/** @param {{ from: Box, to: Box }} link @param {number} reach @param {number} top */
function around({ from, to }, reach, top) {
  const [start, right, left] = [from.x + from.width, from.x + from.width + 6 + reach, to.x - 12 - reach];
  return (
    `M${start} ${from.y + 11}H${right - 6}q6 0 6 -6V${top + 6}q0 -6 -6 -6` +
    `H${left + 6}q-6 0 -6 6V${middle(to) - 6}q0 6 6 6H${to.x}`
  );
}
