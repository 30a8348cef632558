// A feature's graph as a drawing: the output on top, and each node above all that it reads.

const BOX = { height: 46, padding: 12, gapX: 18, gapY: 26, letter: 7.3, leastLetters: 21, mostLetters: 48 };
const MOST_DRAWN = 120;

const shortId = (node) => node.id.slice(0, 8);
const sharing = (node) => (node.users === 1 ? "only here" : counted(node.users, "feature"));
const sharersOf = (node) => ({ q: filterFor("node", node.id) });

/** Whether an operand has events of its own, which no label shows. */
function readsEvents(node) {
  return node.op.startsWith(".") || node.op === "lookup" || node.inputs.some((index) => readsEvents(nodes[index]));
}

/** The operands that get a box. A literal does not, nor what a step's label spells out in full. */
function drawnInputs(node) {
  const operands = node.inputs.map((index) => nodes[index]);
  const isSpeltOut = node.op.startsWith(".") && node.label.length <= BOX.mostLetters && !node.label.includes("…");
  const drawn = operands.filter((operand, at) => !isSpeltOut || at === 0 || readsEvents(operand));
  return [...new Set(drawn)].filter((operand) => operand.op !== "literal");
}

/** A box for each node, the nearest to the output first, and whether that is all of them. */
function boxesOf(output) {
  const found = new Set([output]);
  for (const node of found) for (const operand of drawnInputs(node)) found.add(operand);
  const boxes = new Map([...found].slice(0, MOST_DRAWN).map((node) => {
    const letters = [...node.label];
    const text = letters.length > BOX.mostLetters ? `${letters.slice(0, BOX.mostLetters - 1).join("")}…` : node.label;
    const width = Math.max(text.length, BOX.leastLetters) * BOX.letter + 2 * BOX.padding;
    return [node, { node, text, width, layer: 0, readers: [], x: 0, y: 0 }];
  }));
  for (const box of [...boxes.values()].sort((a, b) => b.node.index - a.node.index)) {
    for (const below of drawnInputs(box.node).map((operand) => boxes.get(operand)).filter(Boolean)) {
      below.layer = Math.max(below.layer, box.layer + 1);
      below.readers.push(box);
    }
  }
  return { boxes: [...boxes.values()], isWhole: found.size <= MOST_DRAWN };
}

/** Sets each box's centre near the mean of its readers', and gives the drawing's size. */
function place(boxes) {
  const layers = [];
  for (const box of boxes) (layers[box.layer] ??= []).push(box);
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  layers.forEach((layer, depth) => {
    for (const box of layer) box.wanted = mean(box.readers.map((reader) => reader.x));
    layer.sort((a, b) => a.wanted - b.wanted);
    let right = -Infinity;
    for (const box of layer) {
      box.x = Math.max(box.wanted, right + BOX.gapX + box.width / 2);
      box.y = 2 + depth * (BOX.height + BOX.gapY);
      right = box.x + box.width / 2;
    }
    const drift = mean(layer.map((box) => box.x - box.wanted));
    for (const box of layer) box.x -= drift;
  });
  const left = Math.min(...boxes.map((box) => box.x - box.width / 2));
  for (const box of boxes) box.x += 2 - left;
  return {
    width: Math.max(...boxes.map((box) => box.x + box.width / 2)) + 2,
    height: layers.length * (BOX.height + BOX.gapY) - BOX.gapY + 4,
  };
}

function drawEdge(reader, box) {
  const top = reader.y + BOX.height;
  const bend = box.y - BOX.gapY / 2;
  const d = `M${reader.x},${top} V${box.y - BOX.gapY} C${reader.x},${bend} ${box.x},${bend} ${box.x},${box.y}`;
  return svg("path", { class: "edge", d });
}

function drawBox({ node, text, width, x, y }) {
  const tone = node.users === 1 ? "own" : "shared";
  return svg("a", { href: address(sharersOf(node)), class: `node ${tone}`, tabindex: "-1" },
    svg("title", {}, `${node.label}: ${node.type}`),
    svg("rect", { x: x - width / 2, y, width, height: BOX.height, rx: 7 }),
    svg("text", { x, y: y + 19 }, text),
    svg("text", { x, y: y + 36, class: "about" }, `${shortId(node)} · ${sharing(node)}`));
}

function drawGraph(output) {
  const { boxes, isWhole } = boxesOf(output);
  const { width, height } = place(boxes);
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, "aria-hidden": "true" },
    boxes.map((box) => box.readers.map((reader) => drawEdge(reader, box))),
    boxes.map(drawBox));
  drawing.style.minWidth = `${0.8 * width}px`; // it shrinks a little before it scrolls
  return [
    html("div", { class: "graph scroll" }, drawing),
    html("p", { class: "muted" }, chip("only here", "own"), " ", chip("shared"),
      " Choose a node to list the features that have it.",
      !isWhole && ` Only the ${MOST_DRAWN} nearest to the output are drawn.`),
  ];
}
