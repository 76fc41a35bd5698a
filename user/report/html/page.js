"use strict";
const ROW_HEIGHT = 20, NARROWEST_FRAME = 3, NARROWEST_LABEL = 36, MAX_FRAMES = 12000;
const ROWS_AT_FIRST = 50, NAMED_PROCESSES = 3, CURVE_HUES = [140, 280, 50, 330, 185];

const byId = id => document.getElementById(id);
const {overview, curves, rows, tree} = JSON.parse(byId("data").textContent);
const counters = new Map(overview.counters.map(counter => [counter.name, counter]));
const state = {metric: null, zoom: 0, search: "", column: 0, descending: true, shown: ROWS_AT_FIRST};

function element(tag, text, className) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

// ---- Figures, written as in the table format ----

const TENTHS = new Intl.NumberFormat("en-US",
  {minimumFractionDigits: 1, maximumFractionDigits: 1, useGrouping: false, roundingMode: "halfEven"});

function formatBytes(bytes) {
  if (Math.abs(bytes) < 1024) return `${Math.round(bytes)} B`;
  let amount = bytes / 1024, unit = 0;
  for (; Math.abs(amount) >= 1023.95; unit++) amount /= 1024;
  return `${TENTHS.format(amount)} ${"KMGTPE"[unit]}iB`;
}

function formatAmount(counter, value) {
  if (value === null) return "-";
  const amount = counter.isBytes ? formatBytes(value) : value.toLocaleString("en-US");
  return (overview.estimated ? "~" : "") + amount;
}

const formatShare = (part, whole) => whole > 0 ? `${TENTHS.format(100 * part / whole)}%` : "-";
const formatTime = ns => ns < 1e9 ? `${Math.round(ns / 1e6)} ms` : `${+(ns / 1e9).toFixed(2)} s`;
const spaced = name => name.replaceAll("_", " ");
const isFound = text => text !== null && text.toLowerCase().includes(state.search);

// ---- The flame graph ----

const nodeCount = tree.parents.length;
const firstChild = new Int32Array(nodeCount), nextSibling = new Int32Array(nodeCount);
for (let node = nodeCount - 1; node > 0; node--) {
  nextSibling[node] = firstChild[tree.parents[node]];
  firstChild[tree.parents[node]] = node;
}
// For each node, its weight and the part of that in matching frames at or below it.
let weights, matched, labelMatches;

function weigh() {
  labelMatches = tree.labels.map(([name, region]) =>
    state.search !== "" && (isFound(name) || isFound(region)));
  weights = Float64Array.from(tree.own[state.metric], value => Math.max(value, 0));
  matched = new Float64Array(nodeCount);
  for (let node = nodeCount - 1; node > 0; node--) {
    if (labelMatches[tree.names[node]]) matched[node] = weights[node];
    weights[tree.parents[node]] += weights[node];
    matched[tree.parents[node]] += matched[node];
  }
}

function childrenOf(node) {
  const children = [];
  for (let child = firstChild[node]; child; child = nextSibling[child])
    if (weights[child] > 0) children.push(child);
  return children.sort((a, b) => weights[b] - weights[a]);
}

// Siblings too narrow to see become one box, which has `small` and stands for its parent.
function layOut(top, leastWeight) {
  const boxes = [{node: state.zoom, depth: top, start: 0, weight: weights[state.zoom]}];
  for (const box of boxes) {
    if (boxes.length > MAX_FRAMES) return layOut(top, 2 * leastWeight);
    if (box.small) continue;
    const rest = {node: box.node, depth: box.depth + 1, start: box.start, weight: 0, small: 0};
    for (const node of childrenOf(box.node)) {
      if (weights[node] >= leastWeight) {
        boxes.push({node, depth: rest.depth, start: rest.start, weight: weights[node]});
        rest.start += weights[node];
      } else {
        rest.small++;
        rest.weight += weights[node];
        rest.holdsMatch ||= matched[node] > 0;
      }
    }
    if (rest.weight >= leastWeight) boxes.push(rest);
    else box.holdsMatch = rest.holdsMatch;
  }
  return boxes;
}

function hash(text) {
  let value = 0;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x9e3779b1);
  return (value >>> 8) / 0x1000000;
}

const smallLabel = box => `${box.small.toLocaleString("en-US")} small frames`;

function frameOf(box, pixels) {
  const [name, region] = tree.labels[tree.names[box.node]];
  const share = box.above ? 1 : box.weight / weights[state.zoom];
  const hasLabel = share * pixels >= NARROWEST_LABEL;
  const frame = element("div", !hasLabel ? "" : box.small ? smallLabel(box) : name, "frame");
  frame.classList.toggle("above", box.above === true);
  frame.classList.toggle("holds-match", box.holdsMatch === true);
  if (box.small) frame.classList.add("small");
  else if (labelMatches[tree.names[box.node]]) frame.classList.add("match");
  else if (region === null) frame.classList.add("plain");
  // The module sets the hue, and the name varies it a little.
  const hue = 8 + 36 * hash((region ?? "").split(":")[0]) + 10 * hash(name);
  frame.style.cssText = `left:${100 * box.start / weights[state.zoom]}%;width:${100 * share}%;` +
    `top:${box.depth * ROW_HEIGHT}px;--hue:${hue.toFixed()};--light:${(66 + 10 * hash(name)).toFixed()}%`;
  if (hasLabel) frame.tabIndex = 0;
  frame.box = box;
  return frame;
}

function drawFlame() {
  const flame = byId("flame"), pixels = Math.max(flame.clientWidth, 1), callers = [];
  while (state.zoom && !weights[state.zoom]) state.zoom = tree.parents[state.zoom];
  for (let node = state.zoom; node;) callers.push(node = tree.parents[node]);
  const boxes = !weights[0] ? [] : callers.reverse()
    .map((node, depth) => ({node, depth, start: 0, weight: weights[node], above: true}))
    .concat(layOut(callers.length, weights[state.zoom] * NARROWEST_FRAME / pixels));
  const frames = document.createDocumentFragment();
  for (const box of boxes) frames.append(frameOf(box, pixels));
  flame.replaceChildren(boxes.length ? frames : `No stack has any ${spaced(state.metric)}.`);
  flame.style.height = `${(1 + (boxes.at(-1)?.depth ?? 0)) * ROW_HEIGHT}px`;
  byId("reset").disabled = state.zoom === 0;
  byId("matched").textContent = !state.search ? "" :
    `Matched ${formatAmount(counters.get(state.metric), matched[0])} ` +
    `(${formatShare(matched[0], weights[0])})`;
  describe(null);
}

function describe(frame) {
  const order = overview.snapshot ? "Holders are above what they hold"
    : "Callers are above their callees";
  let text = `${order}. Click a frame to zoom; Escape resets.`;
  if (frame?.box) {
    const {box} = frame, [name, region, place] = tree.labels[tree.names[box.node]];
    const what = box.small ? `${smallLabel(box)} under ${name}` : region ?? name;
    text = frame.title = `${formatAmount(counters.get(state.metric), box.weight)} ` +
      `(${formatShare(box.weight, weights[0])}) ${what}${place && !box.small ? ` at ${place}` : ""}`;
  }
  byId("pointed").textContent = text;
}

function zoomTo(node) {
  state.zoom = node;
  drawFlame();
}

// ---- The table ----

const columns = [
  ...overview.keys.map(name => ({name})),
  ...overview.counters.map(counter => ({name: counter.name, counter})),
].map((column, i) => ({...column, at: i + 1}));

function sortBy(column, descending) {
  Object.assign(state, {column, descending});
  const {at, counter} = columns[column], sign = descending ? -1 : 1;
  const collator = new Intl.Collator("en", {numeric: true});
  rows.sort((a, b) => sign * (counter ? a[at] - b[at] : collator.compare(a[at], b[at])));
  drawTable();
}

function headingOf(column, i) {
  const heading = element("th", "", column.counter ? "" : "name");
  const button = heading.appendChild(element("button", spaced(column.name) + (column.counter?.isBound ? " (at most)" : "")));
  button.onclick = () => sortBy(i, i === state.column ? !state.descending : !!column.counter);
  return heading;
}

function lineOf(row) {
  const line = element("tr", "");
  for (const {at, counter} of columns)
    line.append(counter ? element("td", formatAmount(counter, row[at])) : element("td", row[at], "name"));
  if (row[0] !== null) line.dataset.region = row[0];
  return line;
}

function drawTable() {
  const found = rows.filter(row => overview.keys.some((_, k) => isFound(row[k + 1])));
  const hidden = found.length - state.shown, lines = document.createDocumentFragment();
  [...byId("headings").children].forEach((heading, i) => {
    if (i === state.column)
      heading.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
  for (const row of found.slice(0, state.shown)) lines.append(lineOf(row));
  byId("rows").replaceChildren(lines);
  byId("table-title").textContent =
    `By ${overview.keys.join(", ")}${overview.cumulative ? ", with callees" : ""}` +
    (state.search ? `: ${found.length} of ${rows.length} rows match` : "");
  byId("more").hidden = hidden <= 0;
  byId("more").textContent = `Show more (${hidden.toLocaleString("en-US")} left)`;
}

// ---- Live bytes over time ----

function drawTimeline() {
  const svg = byId("timeline"), points = [[0, 0], ...overview.timeline];
  const left = 76, right = svg.clientWidth - 8, top = 10, bottom = svg.clientHeight - 22;
  const end = Math.max(points.at(-1)[0], 1);
  const most = points.concat(...curves.map(([, levels]) => levels)).reduce((high, point) => Math.max(high, point[1]), 1);
  const x = time => left + (right - left) * time / end, y = bytes => bottom - (bottom - top) * bytes / most;
  const add = (tag, attributes, text = "") => {
    const made = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const name in attributes) made.setAttribute(name, attributes[name]);
    made.textContent = text;
  };
  const amount = bytes => formatAmount({isBytes: true}, bytes);
  const path = levels => levels.map(([time, bytes]) => `${x(time).toFixed(1)},${y(bytes).toFixed(1)}`).join(" ");
  const curve = path(points);
  svg.replaceChildren();
  for (const [part, anchor] of [[0, "start"], [0.5, "middle"], [1, "end"]]) {
    add("line", {class: "rule", x1: left, x2: right, y1: y(part * most), y2: y(part * most)});
    add("text", {x: left - 6, y: y(part * most) + 4, "text-anchor": "end"}, amount(part * most));
    add("text", {x: x(part * end), y: bottom + 16, "text-anchor": anchor}, formatTime(part * end));
  }
  add("polygon", {class: "area", points: `${curve} ${right},${bottom}`});
  add("polyline", {class: "curve", points: curve});
  byId("legend").replaceChildren(...curves.map(([region, levels], i) => {
    const entry = element("span", region);
    add("polyline", {class: "part", points: path([[0, 0], ...levels]), style: `--hue:${CURVE_HUES[i]}`});
    entry.style.setProperty("--hue", CURVE_HUES[i]);
    return entry;
  }));
  svg.onmousemove = event => {
    const away = point => Math.abs(x(point[0]) - event.clientX + svg.getBoundingClientRect().left);
    const [time, bytes] = points.reduce((best, point) => away(point) < away(best) ? point : best);
    byId("moment").textContent = `${amount(bytes)} at ${formatTime(time)}`;
  };
  svg.onmouseleave = () => { byId("moment").textContent = ""; };
}

// ---- Controls ----

function searchFor(text) {
  byId("search").value = text;
  state.search = text.trim().toLowerCase();
  state.shown = ROWS_AT_FIRST;
  weigh();
  drawFlame();
  drawTable();
}

function switchTo(metric) {
  byId("metric").value = state.metric = metric;
  weigh();
  drawFlame();
  sortBy(columns.findIndex(column => column.name === metric), true);
}

function startFlameAndTable(metrics) {
  const flame = byId("flame");
  byId("flame-section").hidden = byId("table-section").hidden = false;
  byId("metric").append(...metrics.map(name => new Option(spaced(name), name)));
  byId("headings").append(...columns.map(headingOf));
  byId("metric").onchange = event => switchTo(event.target.value);
  byId("search").oninput = event => searchFor(event.target.value);
  byId("reset").onclick = () => zoomTo(0);
  byId("more").onclick = () => { state.shown *= 4; drawTable(); };
  byId("rows").onclick = event => {
    const region = event.target.closest("tr")?.dataset.region;
    if (region === undefined || !getSelection().isCollapsed) return;
    searchFor(region);
    scrollTo(0, 0);
  };
  flame.onclick = event => { if (event.target.box) zoomTo(event.target.box.node); };
  flame.onmouseover = event => describe(event.target);
  flame.onmouseleave = () => describe(null);
  flame.addEventListener("focusin", event => describe(event.target));
  document.onkeydown = event => {
    if (event.key === "Escape") {
      state.zoom = 0;
      searchFor("");
    } else if (event.key === "Enter" && event.target.box) {
      zoomTo(event.target.box.node);
    } else if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").focus();
    }
  };
  addEventListener("resize", drawFlame);
  switchTo(metrics.find(name => name === overview.metric) ?? metrics.find(name => name === "bytes") ?? metrics[0]);
  if (counters.has(overview.metric))
    sortBy(columns.findIndex(column => column.name === overview.metric), true);
}

function start() {
  if (Object.keys(tree.own).length) startFlameAndTable(Object.keys(tree.own));
  // The heaviest first; those without weight only if none has any.
  const known = new Set(overview.processes);
  const heavy = weights ? childrenOf(0).map(node => tree.labels[tree.names[node]][0]) : [];
  const names = heavy.length ? heavy.filter(name => known.has(name)) : [...known];
  const others = names.length - NAMED_PROCESSES;
  const subject = names.slice(0, NAMED_PROCESSES).join(", ") + (others > 0 ? ` and ${others} more` : "");
  const kind = overview.snapshot ? "Snapshot"
    : overview.estimated ? "Estimated allocations" : "Allocations";
  byId("title").textContent = document.title = `${kind}${subject && ` of ${subject}`}`;
  for (const [className, text] of overview.notes) byId("notes").append(element("p", text, className));
  byId("details").textContent = overview.details;
  byId("details-section").hidden = !overview.details;
  if (overview.timeline.length) {
    byId("timeline-section").hidden = false;
    byId("timeline-title").textContent = `${overview.level === "resident_bytes" ? "Resident" : "Live"} bytes over time`;
    addEventListener("resize", drawTimeline);
    drawTimeline();
  }
}

start();
