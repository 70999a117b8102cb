// The data, and what every view uses. The scripts are joined into one module, this one first.

const report = JSON.parse(document.getElementById("data").textContent);
const { kernels, stages, buffers } = report;

stages.forEach((stage, id) => Object.assign(stage, { id, key: `stage-${id}` }));
buffers.forEach((buffer, id) => Object.assign(buffer, { id, key: `buffer-${id}` }));
kernels.forEach((kernel, id) => {
  Object.assign(kernel, { id, key: `kernel-${id}`, stages: kernel.stages.map((s) => stages[s]) });
  for (const stage of kernel.stages) stage.kernel = kernel;
});

const byId = (id) => document.getElementById(id);

/** An element. Strings become text nodes, so nothing from the model is ever parsed as HTML. */
function h(tagAndClasses, properties = {}, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const link = (item, ...children) => h("a", { href: `#${item.key}` }, children);
const stageLink = (id) => link(stages[id], `stage ${id}`);
const separate = (items, separator) => items.map((item, i) => [i > 0 && separator, item]);

/** One of the compiler's sentences, with a link for each stage that it names. */
function sentence(text) {
  return text.split(/stage (\d+)/).map((part, i) => (i % 2 ? stageLink(Number(part)) : part));
}

const sum = (items, get) => items.reduce((total, item) => total + get(item), 0);
const most = (items, get) => items.reduce((best, item) => Math.max(best, get(item)), 0);
const getBytes = (stage) => stage.readBytes + stage.writtenBytes;
const getOperations = (stage) => stage.operations;
const countNodes = (some) => new Set(some.flatMap((stage) => stage.nodes)).size;

function scale(value, base, units) {
  let unit = 0;
  for (; value >= base && unit + 1 < units.length; ++unit) value /= base;
  return `${Number(value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0))} ${units[unit]}`;
}
const formatBytes = (bytes) => scale(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
const formatOperations = (count) => scale(count, 1000, ["op", "kop", "Mop", "Gop", "Top"]);
const formatNumber = (number) => number.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatType = (buffer) => `${buffer.element}[${buffer.shape.join(", ")}]`;
const formatStage = (stage) => `${stage.kind} ${stage.domain.join("×")}`;
const formatWork = (some) =>
  `${formatOperations(sum(some, getOperations))} · ${formatBytes(sum(some, getBytes))}`;

const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;

/** The style that spans stages `first` to `last` where stages run from left to right. */
const across = (first, last) =>
  `left: ${percent(first, stages.length)}; width: ${percent(last - first + 1, stages.length)};`;
const acrossKernel = (kernel) => across(kernel.stages[0].id, kernel.stages.at(-1).id);

const kJoinNames = {
  none: "No wait",
  team: "Team barrier",
  slab: "Tile counter",
  grid: "Grid barrier",
  tick: "Wavefront",
};

/** Makes `element` one of those that show `item`, which `setClass` then reaches. */
function showing(item, element) {
  (item.elements ??= []).push(element);
  return element;
}

function setClass(item, name, on) {
  for (const element of item.elements ?? []) element.classList.toggle(name, on);
}
