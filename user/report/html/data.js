// The profile, as html.c wrote it. rows.h and stacks.h describe the lists.
"use strict";

/**
 * @typedef {object} Counter
 * @property {string} name
 * @property {string} meaning
 * @property {boolean} isBytes
 * @property {boolean} isBound  a row's figure is an upper bound
 * @property {boolean} isWeight  stacks add up to the total, so that it can be drawn
 * @property {boolean} isChange  under --last
 * @property {number} total
 * @property {number} index  in the values of a row or a sample
 *
 * @typedef {object} Overview
 * @property {{names: string[], count: number}} programs  the heaviest and the first, and how many there are
 * @property {[string, string][]} notes  class and text
 * @property {string[]} keys  of --by
 * @property {Omit<Counter, "index">[]} counters
 * @property {string} details
 * @property {string} metric
 * @property {boolean} estimated
 * @property {boolean} cumulative
 * @property {boolean} snapshot
 *
 * @typedef {[number, number]} Point  nanoseconds and bytes
 *
 * @typedef {object} Chart
 * @property {string} level  the counter that it shows
 * @property {Point[]} total
 * @property {Point[]} resident  the growth of anonymous memory
 * @property {number[]} times
 * @property {[string, number[]][]} regions  each with its bytes at those times
 * @property {boolean} includesEnded
 *
 * @typedef {object} Area  of a snapshot's resident memory
 * @property {string} name
 * @property {number} bytes
 * @property {string} meaning
 * @property {boolean} isInGraph
 *
 * @typedef {object} Func
 * @property {string} label
 * @property {string} region
 * @property {string} module
 * @property {string} place  FILE:LINE of its definition, or ""
 * @property {boolean} isHeading  it stands for no code
 *
 * @typedef {{func: Func, place: string, site: number}} Frame
 * @typedef {{labels: string[], values: (number | null)[], scope: number, site: number}} Row
 *
 * @typedef {object} Sample
 * @property {number} node  of its innermost frame
 * @property {number} region  the node of the frame that it is charged to
 * @property {Row | undefined} row
 * @property {string[]} tags  its process, type and so on
 * @property {number[]} values
 */

/**
 * @type {{overview: Overview, chart: Chart, omitted: {rows: number, stacks: number},
 *   survey: Survey | null, resident: {processes: number, countsPagesOnce: boolean, areas: Area[]},
 *   texts: string[], rows: [number, number, number[], (number | null)[]][], functions: number[][],
 *   frames: number[][], nodes: number[], tags: number[][], samples: number[][]}}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const {overview, chart, texts} = data;
const isOfPages = chart.level === "resident_bytes";

/** @type {Counter[]} */
const counters = overview.counters.map((counter, index) => ({...counter, index}));
const metrics = counters.filter(counter => counter.isWeight);
const peakMetric = metrics.find(counter => counter.name === "at_peak_bytes");

/** @type {(file: number, line: number) => string} */
const placeOf = (file, line) => file < 0 ? "" : `${texts[file]}:${line}`;

/** @type {Func[]} */
const functions = data.functions.map(([name, module, file, line, isQualified, isHeading]) => {
  const region = module < 0 ? texts[name] : `${texts[module]}:${texts[name]}`;
  return {label: isQualified ? region : texts[name], region, module: texts[module] ?? "",
          place: placeOf(file, line), isHeading: isHeading === 1};
});

/** @type {Frame[]} */
const stackFrames = data.frames.map(([func, file, line, site]) =>
  ({func: functions[func], place: placeOf(file, line), site}));

// All stacks are one tree of frames. Node 0 is its root, and a parent comes before its children.
const nodeCount = data.nodes.length / 2;
const parents = new Int32Array(nodeCount).map((_, node) => node - data.nodes[2 * node]);
/** @type {(node: number) => Frame} */
const frameAt = node => stackFrames[data.nodes[2 * node + 1]];

/** @type {Row[]} */
const rows = data.rows.map(([scope, site, labels, values]) =>
  ({labels: labels.map(text => texts[text]), values, scope, site}));

const tagLists = data.tags.map(tags => tags.map(text => texts[text]));

/** @type {Sample[]} */
const samples = data.samples.map(([node, wrappers, row, tags, ...values]) => {
  let region = node;
  for (let i = 0; i < wrappers; i++) region = parents[region];
  return {node, region, row: rows[row], tags: tagLists[tags] ?? [], values};
});

/**
 * What a row's share is of. Under --last, that is what grew.
 * @param {Counter} metric
 */
function wholeOf(metric) {
  if (!metric.isChange) return metric.total;
  /** @type {Map<Row | undefined, number>} */
  const changes = new Map();
  for (const {row, values} of samples) changes.set(row, (changes.get(row) ?? 0) + values[metric.index]);
  return [...changes.values()].reduce((sum, change) => sum + Math.max(change, 0), 0);
}
