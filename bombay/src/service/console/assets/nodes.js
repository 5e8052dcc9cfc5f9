// The Nodes view: the nodes, and which of them holds each partition.

const NODE_COLOURS = 6;

/** @param {Answers["nodes"]} answer @returns {Child[]} */
function drawNodes({ is_cluster, nodes, partitions }) {
  /** @param {string | null} id */
  const rankOf = (id) => nodes.findIndex((node) => node.id === id);
  // Each node gets a letter too, so that nodes can be told apart without their colours.
  /** @param {number} rank */
  const letterOf = (rank) => String.fromCharCode(65 + (rank % 26)) + (rank < 26 ? "" : Math.floor(rank / 26));
  /** @param {number} rank */
  const colourOf = (rank) => (rank < 0 ? "free" : `node-${rank % NODE_COLOURS}`);
  /** @param {string | null} id */
  const heldBy = (id) => partitions.filter(({ holder }) => holder === id).length;
  /** @param {string} id */
  const nameOf = (id) => h("span", {}, badge(colourOf(rankOf(id)), letterOf(rankOf(id))), " ", h("code", {}, id));

  const cells = partitions.map(({ holder, epoch }, index) => {
    const rank = rankOf(holder);
    const holding = h("strong", {}, rank < 0 ? "free" : letterOf(rank));
    return h(
      "li",
      { class: colourOf(rank) },
      h("span", {}, `${index} `),
      holding,
      epoch && h("small", {}, ` epoch ${epoch}`),
    );
  });
  return [
    heldBy(null) > 0 &&
      h("p", { class: "notice bad" }, `No node holds ${counted(heldBy(null), "partition")}. Their commands wait.`),
    table("Nodes", nodes, [
      ["Node", ({ id }) => nameOf(id), "lead whole"],
      [
        "State",
        (node) =>
          node.is_reachable ? badge("good", node.is_this ? "this node" : "reachable") : badge("bad", "unreachable"),
      ],
      ["Partitions", ({ id }) => `${heldBy(id)} of ${partitions.length}`, "number"],
    ]),
    h("h2", {}, "Partitions"),
    h("ol", { class: "partitions", "aria-label": "Partitions" }, ...cells),
    h(
      "p",
      { class: "quiet" },
      is_cluster
        ? "As this node last heard it. A partition's epoch rises with each change of holder."
        : "This bus is in no cluster, so its one node holds every partition.",
    ),
  ];
}

/** @param {Visit} visit @returns {Child[]} */
function nodesView({ signal }) {
  const { element } = live(signal, () => read("nodes"), drawNodes);
  return [heading("Nodes", "Every id falls into one partition, and one node at a time writes for it."), element];
}
