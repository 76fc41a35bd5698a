
// Memory over time: the largest regions, stacked, under the total and beside resident memory.

const REGION_HUES = [28, 140, 280, 50, 185];
// In pixels: a pointer so near to a point of the total means that point.
const POINTER_REACH = 10;
const NEAR_PEAK = 0.9;

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} kind  the class of its line
 * @property {Point[]} points
 * @property {number} [hue]
 */

/** @type {(points: Point[]) => Point[]} */
const fromZero = points => [[0, 0], ...points];
/** @type {(points: Point[]) => Point} */
const highest = points => points.reduce((best, point) => point[1] > best[1] ? point : best, [0, 0]);
/** @type {(points: Point[], time: number) => Point} */
const nearest = (points, time) =>
  points.reduce((best, point) => Math.abs(point[0] - time) < Math.abs(best[0] - time) ? point : best);

const chartPeak = highest(chart.total);
/** The times at which some figure is known. */
const chartStops = [...new Set([...chart.total.map(([time]) => time), ...chart.times])].sort((a, b) => a - b);

/** @type {Series[]} */
const chartSeries = [
  {name: "growth of resident anonymous memory", kind: "resident", points: chart.resident},
  {name: isOfPages ? "pages of all regions" : "live in all regions", kind: "total", points: chart.total},
  ...chart.regions.map(([name, levels], i) => ({name, kind: "region", hue: REGION_HUES[i],
    points: levels.map((bytes, at) => /** @type {Point} */ ([chart.times[at], bytes]))})),
].filter(({points}) => points.length).map(series => ({...series, points: fromZero(series.points)}));

/** @type {(series: {kind: string}, bytes: number) => string} */
const formatLevel = ({kind}, bytes) => kind === "resident" ? formatBytes(bytes) : formatAmount({isBytes: true}, bytes);

/**
 * Only the total is known between two readings of the history.
 * @param {Series} series
 * @param {number} time
 */
function figureAt(series, time) {
  const [when, bytes] = nearest(series.points, time);
  return when === time || series.kind === "total" ? formatLevel(series, bytes) : "-";
}

/**
 * The legend, with each series' figure at a time.
 * @param {number} time
 */
function drawLegend(time) {
  const moment = `at ${formatTime(time)}${chartPeak[1] && time === chartPeak[0] ? ", the peak" : ""}`;
  const isPartial = chartSeries.length > 1 && !chart.times.includes(time);
  const known = chartSeries.map(series => [figureAt(series, time), series.name]).filter(([figure]) => figure !== "-");
  byId("moment").textContent = moment + (isPartial ? ", when only the total was read" : "");
  byId("timeline").ariaValueNow = `${chartStops.indexOf(time)}`;
  byId("timeline").ariaValueText = [moment, ...known.map(words => words.join(" "))].join("; ");
  byId("legend").replaceChildren(...chartSeries.map(series => {
    const entry = element("li", "", series.kind);
    entry.append(element("span", figureAt(series, time), "figure"), element("span", series.name, "label"));
    entry.title = series.name;
    entry.style.setProperty("--hue", `${series.hue ?? 0}`);
    return entry;
  }));
}

/** Each region's upper and lower edge. */
function stackRegions() {
  let floor = fromZero(chart.times.map(time => [time, 0]));
  return chartSeries.filter(({kind}) => kind === "region").map(({points, hue}) => {
    const lower = floor;
    floor = points.map(([time, bytes], i) => [time, lower[i][1] + bytes]);
    return {hue, lower, upper: floor};
  });
}

/** The peak; or a reading that is almost as high, as that has every figure. */
function firstStop() {
  if (!chartPeak[1]) return chartStops.at(-1) ?? 0;
  const [time, bytes] = highest(chart.total.filter(([each]) => chart.times.includes(each)));
  return bytes >= NEAR_PEAK * chartPeak[1] ? time : chartPeak[0];
}

/** Where the cursor is. */
let chartTime = firstStop();

/**
 * The peak or another point of the total, if the pointer is on one. Elsewhere the readings come
 * first, as they have every figure.
 * @param {number} time  under the pointer
 * @param {(point: Point) => number} distance  from the pointer, in pixels
 */
function stopMeant(time, distance) {
  const peaks = chartPeak[1] ? [chartPeak] : [];
  const touched = [...peaks, ...[...chart.total].sort((a, b) => distance(a) - distance(b))]
    .find(point => distance(point) <= POINTER_REACH);
  const readings = chart.times.map(each => /** @type {Point} */ ([each, 0]));
  return (touched ?? nearest(readings.length ? [...peaks, ...readings] : chart.total, time))[0];
}

/** @param {string} key */
function stopAfterKey(key) {
  const at = chartStops.indexOf(chartTime), last = chartStops.length - 1, leap = Math.ceil(last / 10);
  /** @type {Record<string, number>} */
  const moves = {ArrowLeft: at - 1, ArrowRight: at + 1, PageDown: at - leap, PageUp: at + leap, Home: 0, End: last};
  return key in moves ? chartStops[Math.max(0, Math.min(moves[key], last))] : undefined;
}

function drawChart() {
  const svg = byId("timeline"), bands = stackRegions(), lines = chartSeries.filter(({kind}) => kind !== "region");
  const all = [...lines.flatMap(({points}) => points), ...bands.at(-1)?.upper ?? []];
  const left = 76, right = svg.clientWidth - 8, top = 10, bottom = svg.clientHeight - 22;
  const end = Math.max(1, ...all.map(([time]) => time));
  const most = Math.max(1, highest(all)[1]), least = Math.min(...all.map(([, bytes]) => bytes));
  /** @type {(time: number) => number} */
  const x = time => left + (right - left) * time / end;
  /** @type {(bytes: number) => number} */
  const y = bytes => bottom - (bottom - top) * (bytes - least) / (most - least);
  /** @type {(points: Point[]) => string} */
  const path = points => points.map(([time, bytes]) => `${x(time).toFixed(1)},${y(bytes).toFixed(1)}`).join(" ");
  /** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => Element} */
  const add = (tag, attributes, text = "") => {
    const made = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const name in attributes) made.setAttribute(name, `${attributes[name]}`);
    made.textContent = text;
    return made;
  };
  svg.replaceChildren();
  for (const [i, anchor] of ["start", "middle", "end"].entries()) {
    const level = least + i / 2 * (most - least);
    add("line", {class: "rule", x1: left, x2: right, y1: y(level), y2: y(level)});
    add("text", {x: left - 6, y: y(level) + 4, "text-anchor": "end"}, formatBytes(level));
    add("text", {x: x(i / 2 * end), y: bottom + 16, "text-anchor": anchor}, formatTime(i / 2 * end));
  }
  for (const {hue, lower, upper} of bands)
    add("polygon", {class: "region", points: path([...upper, ...[...lower].reverse()]), style: `--hue:${hue}`});
  for (const {kind, points} of lines) add("polyline", {class: kind, points: path(points)});
  if (chartPeak[1]) add("circle", {class: "peak", cx: x(chartPeak[0]), cy: y(chartPeak[1]), r: 4});

  const cursor = add("line", {class: "cursor", y1: top, y2: bottom});
  /** @param {number} time */
  const pointAt = time => {
    chartTime = time;
    for (const name of ["x1", "x2"]) cursor.setAttribute(name, `${x(time)}`);
    drawLegend(time);
  };
  svg.onpointermove = svg.onpointerdown = ({clientX, clientY}) => {
    const box = svg.getBoundingClientRect(), across = clientX - box.left, down = clientY - box.top;
    pointAt(stopMeant(end * (across - left) / (right - left),
                      ([time, bytes]) => Math.hypot(x(time) - across, y(bytes) - down)));
  };
  svg.onkeydown = event => {
    const stop = isShortcut(event) ? undefined : stopAfterKey(event.key);
    if (stop === undefined) return;
    pointAt(stop);
    event.preventDefault();
  };
  pointAt(chartTime);
}

/** @param {() => void} showPeak */
function startChart(showPeak) {
  if (!chartSeries.length) return;
  byId("timeline-section").hidden = false;
  byId("timeline-note").hidden = !chart.includesEnded;
  byId("timeline").ariaValueMax = `${chartStops.length - 1}`;
  byId("peak").hidden = !peakMetric?.total;
  byId("peak").textContent = `Graph of the peak (${formatAmount({isBytes: true}, peakMetric?.total ?? 0)})`;
  byId("peak").onclick = showPeak;
  addEventListener("resize", drawChart);
  drawChart();
}
