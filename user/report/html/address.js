
// What the page shows, and how the address holds it. An address goes by names and not by
// positions, so that it still fits once a running profile has written the file again.

/**
 * @typedef {[number, number]} Span  of a frame's children: the first, and the one after the last
 *
 * @typedef {object} View
 * @property {Counter} metric
 * @property {string} search
 * @property {Row | undefined} row  whose callers the graph shows
 * @property {Func[]} zoom  the path from the top of the graph
 * @property {Span | undefined} span  the hatched box that is open there
 * @property {string} sort  a key or a counter
 * @property {boolean} reversed  from the usual order: names rise, and figures fall
 */

/** @type {Func} */
const OMITTED = {label: "[omitted]", region: "[omitted]", module: "", place: "", isHeading: true};

/** @type {Map<string, Func>} */
const functionsByCode = new Map();
/** @type {Map<Func, string>} */
const functionCodes = new Map();
for (const func of [...functions, OMITTED]) {
  let code = hash(func.region + func.place).toString(36);
  if (functionsByCode.has(code)) code += `-${functionCodes.size}`;
  functionsByCode.set(code, func);
  functionCodes.set(func, code);
}

/** @type {(list: Counter[], name: string | null) => Counter | undefined} */
const counterNamed = (list, name) => list.find(counter => counter.name === name);
const firstMetric = counterNamed(metrics, overview.metric) ?? counterNamed(metrics, "bytes") ?? metrics[0];

/** @type {(metric: Counter) => string} */
const usualSort = metric =>
  (metric === firstMetric && counterNamed(counters, overview.metric) || metric).name;

/** @type {(labels: string[]) => Row[]} */
const rowsLabelled = labels => rows.filter(row => row.labels.every((label, k) => label === labels[k]));

/**
 * What does not fit this profile is left out.
 * @returns {View}
 */
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const metric = counterNamed(metrics, fields.get("metric")) ?? firstMetric;
  const sort = fields.get("sort") ?? "", span = fields.get("span")?.match(/^(\d+)-(\d+)$/);
  return {
    metric,
    search: fields.get("search") ?? "",
    row: rowsLabelled(fields.getAll("row"))[Number(fields.get("nth"))],
    zoom: (fields.get("zoom") ?? "").split(".").flatMap(code => functionsByCode.get(code) ?? []),
    span: span ? [Number(span[1]), Number(span[2])] : undefined,
    sort: overview.keys.includes(sort) || counterNamed(counters, sort) ? sort : usualSort(metric),
    reversed: fields.has("reversed"),
  };
}

/** @param {View} view */
function addressOf(view) {
  const fields = new URLSearchParams();
  const nth = view.row ? rowsLabelled(view.row.labels).indexOf(view.row) : 0;
  if (view.metric !== firstMetric) fields.set("metric", view.metric.name);
  if (view.search) fields.set("search", view.search);
  for (const label of view.row?.labels ?? []) fields.append("row", label);
  if (nth) fields.set("nth", `${nth}`);
  if (view.sort !== usualSort(view.metric)) fields.set("sort", view.sort);
  if (view.reversed) fields.set("reversed", "1");
  if (view.zoom.length) fields.set("zoom", view.zoom.map(func => functionCodes.get(func)).join("."));
  if (view.span) fields.set("span", view.span.join("-"));
  return `#${fields}`;
}

/**
 * @callback Navigate  changes the view, and draws it
 * @param {Partial<View>} changes
 * @param {string} [gesture]  one Back undoes a run of changes that have the same
 * @returns {void}
 */
