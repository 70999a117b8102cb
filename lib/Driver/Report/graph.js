
// The graph. It is a list in program order with its edges in lanes beside it, as in a history of
// commits, so a larger model makes it longer and never more tangled.

const inputs = buffers.filter((buffer) => buffer.role === "input");
const outputs = buffers.filter((buffer) => buffer.role === "output");

/**
 * Pairs of stages or ports of which one reads the other, the upper one first. An edge goes `back`
 * if that is the reader, as only in a recurrence it can be.
 */
const edges = [
  ...inputs.flatMap((input) => input.waves.flat().map((id) => ({ ends: [input, stages[id]] }))),
  ...stages.flatMap((stage) => stage.producers.map((id) => {
    const back = id > stage.id;
    return { ends: back ? [stage, stages[id]] : [stages[id], stage], back };
  })),
  ...outputs.flatMap((output) => output.writers.map((id) => ({ ends: [stages[id], output] }))),
];

function highlight(text, query) {
  const at = query ? text.toLowerCase().indexOf(query) : -1;
  if (at < 0) return text;
  const end = at + query.length;
  return [text.slice(0, at), h("mark", {}, text.slice(at, end)), text.slice(end)];
}

/** Lists a stage's nodes after the folder that they share, or else those that match `query`. */
function drawNodes(stage, query) {
  const matches = query ? stage.nodes.filter((node) => node.toLowerCase().includes(query)) : [];
  let folder = stage.nodes.length > 1 && matches.length === 0 ? stage.nodes[0] : "";
  while (folder && !(folder.endsWith("/") && stage.nodes.every((node) => node.startsWith(folder))))
    folder = folder.slice(0, -1);
  if (folder === "/") folder = "";
  const names = [...new Set([...matches, ...stage.nodes])].map((node) => [
    h("span.name", {}, highlight(node.slice(folder.length), query)), " ",
  ]);
  return h("div.nodes", {}, folder && h("span.name.muted", {}, folder), names);
}

function selectOnClick(item) {
  return (event) => {
    if (!event.target.closest("a, button")) location.hash = item.key;
  };
}

function drawStage(stage) {
  stage.row = h(`div.stage.${stage.kind}`, { onclick: selectOnClick(stage) },
    h("div.line", {},
      stageLink(stage.id),
      h("span.kind", {}, formatStage(stage)),
      h("span.muted.clip", { title: stage.why.join("\n") }, stage.why[0]),
      h("span.muted", {}, formatWork([stage]))),
    drawNodes(stage, ""));
  const join = stage.wait &&
    h(`div.join.clip.${stage.join}`, {}, h("b", {}, kJoinNames[stage.join]), ". ", stage.wait);
  return [join, showing(stage, stage.row)];
}

function setCollapsed(kernel, collapsed) {
  kernel.collapsed = collapsed;
  kernel.card.classList.toggle("collapsed", collapsed);
  kernel.toggle.textContent = collapsed ? "▸" : "▾";
  kernel.toggle.ariaExpanded = !collapsed;
}

function drawKernel(kernel) {
  kernel.toggle = h("button", {
    ariaLabel: `Stages of ${kernel.name}`,
    onclick: () => setCollapsed(kernel, !kernel.collapsed),
  });
  const launch = `${kernel.blocks} × ${kernel.threads} threads · ${kernel.registers} registers`;
  kernel.row = h("div.head", { onclick: selectOnClick(kernel) },
    h("div.line", {},
      kernel.toggle,
      link(kernel, h("b", {}, kernel.name)),
      kernel.stages.length > 1 && h("span", {}, formatCount(kernel.stages.length, "stage")),
      kernel.launches > 1 && h("span", {}, `launched ${formatNumber(kernel.launches)} times`),
      h("span.muted.clip", { title: kernel.why }, kernel.why),
      kernel.spillBytes > 0 && h("span.alarm", {}, "spills"),
      h("span.muted", {}, launch)));
  kernel.card = h("div.kernel", {}, showing(kernel, kernel.row), kernel.stages.map(drawStage));
  setCollapsed(kernel, false);
  return kernel.card;
}

function drawPort(buffer) {
  buffer.row = h("div.port.clip", {}, `${buffer.role} `,
    link(buffer, h("span.name", {}, buffer.name)), h("span.muted", {}, ` ${formatType(buffer)}`));
  return buffer.row;
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Gives each visible row the leftmost lane that is free, which it keeps until its last reader. */
function assignLanes(rows, links) {
  const places = new Map(rows.map((row, index) => [row, { index, end: index }]));
  for (const [from, to] of links)
    places.get(from).end = Math.max(places.get(from).end, places.get(to).index);
  const ends = [];
  for (const place of places.values()) {
    const free = ends.findIndex((end) => end <= place.index);
    place.lane = free < 0 ? ends.length : free;
    ends[place.lane] = place.end;
  }
  return { places, lanes: ends.length };
}

function drawEdges(chosen) {
  const kMargin = 18, kLane = 14, kWidest = 180, kFirstLine = 13, kBend = 22, kLoop = 10;
  const visible = (item) => (item.kernel?.collapsed ? item.kernel : item);
  const rows = [...new Set([...inputs, ...stages, ...outputs].map(visible))];
  const links = edges.filter(({ ends: [from, to] }) => visible(from) !== visible(to));
  const { places, lanes } = assignLanes(rows, links.map(({ ends }) => ends.map(visible)));
  const pitch = Math.min(kLane, kWidest / lanes);
  const sheet = byId("graph").firstChild;
  sheet.style.setProperty("--gutter", `${2 * kMargin + pitch * (lanes - 1)}px`);
  for (const [item, place] of places)
    Object.assign(place, { x: kMargin + pitch * place.lane, y: item.row.offsetTop + kFirstLine });

  const paths = { "": new Set(), back: new Set(), chosen: new Set(), "back chosen": new Set() };
  for (const { ends, back } of links) {
    const [a, b] = ends.map((end) => places.get(visible(end)));
    const touches = chosen && ends.some((end) => end === chosen || end.kernel === chosen);
    paths[[back && "back", touches && "chosen"].filter(Boolean).join(" ")].add(back
      ? `M${a.x} ${a.y}h${-kLoop}V${b.y}H${b.x}`
      : `M${a.x} ${a.y}V${b.y - kBend}Q${a.x} ${b.y} ${b.x} ${b.y}`);
  }
  const drawing = svg("svg", { "aria-hidden": true });
  for (const [name, parts] of Object.entries(paths))
    drawing.append(svg("path", { d: [...parts].join(""), class: name }));
  for (const [item, { x, y }] of places)
    drawing.append(svg("circle", { cx: x, cy: y, r: 6, class: item.kind ?? "" }));
  sheet.querySelector("svg").replaceWith(drawing);
}

function drawGraph() {
  const rows = [inputs.map(drawPort), kernels.map(drawKernel), outputs.map(drawPort)];
  byId("graph").append(h("div", {}, svg("svg", {}), rows));
}
