
// The two graphs: stacks from their outermost caller down, and one row's from its region up.
// A branch finds its children when they are first asked for, as most are too small to be drawn.

const MAX_MATCHES = 1000;

/**
 * @typedef {object} Step  some weight at one node of the tree of frames
 * @property {number} node
 * @property {number} weight
 * @property {number} hit  the part that matches the search here
 * @property {number} found  the part that does so here or further on
 * @property {number} own  the part that is charged here
 *
 * @typedef {object} Graph
 * @property {Branch} root
 * @property {Counter} metric
 * @property {"down" | "callers" | "regions"} shape  stacks from their start; or upside down, with a
 *   function's callers under the root, or with a row's regions there
 * @property {Sample[]} samples
 * @property {number} shrunk  what it leaves out, as a change below zero cannot be drawn
 */

/** One function on one path, whichever of its lines the path goes through. */
class Branch {
  /**
   * @param {Func} func
   * @param {Branch | undefined} parent
   * @param {(step: Step) => Step[]} follow
   */
  constructor(func, parent, follow) {
    this.func = func;
    this.parent = parent;
    this.follow = follow;
    /** @type {Step[]} */
    this.steps = [];
    this.weight = this.hit = this.found = this.own = 0;
    /** @type {Branch[] | undefined} */
    this.known = undefined;
  }

  /** @param {Step} step */
  add(step) {
    this.steps.push(step);
    this.weight += step.weight;
    this.hit += step.hit;
    this.found += step.found;
    this.own += step.own;
  }

  /**
   * @param {Step[]} steps
   * @returns {Branch[]}
   */
  branchOut(steps) {
    /** @type {Map<Func, Branch>} */
    const children = new Map();
    for (const step of steps) {
      const {func} = frameAt(step.node);
      if (!children.has(func)) children.set(func, new Branch(func, this, this.follow));
      children.get(func)?.add(step);
    }
    return [...children.values()].sort(heaviestFirst);
  }

  /** @returns {Branch[]} */
  get children() {
    return this.known ??= this.branchOut(this.steps.flatMap(this.follow));
  }

  /** From the root to this one. */
  get lineage() {
    const branches = [];
    for (let at = /** @type {Branch | undefined} */ (this); at; at = at.parent) branches.push(at);
    return branches.reverse();
  }

  get path() {
    return this.lineage.slice(1).map(({func}) => func);
  }

  /**
   * As far as the path leads.
   * @param {Func[]} path
   */
  descend(path) {
    let branch = /** @type {Branch} */ (this);
    for (const func of path) {
      const child = branch.children.find(each => each.func === func);
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}

/** @type {(a: {weight: number}, b: {weight: number}) => number} */
const heaviestFirst = (a, b) => b.weight - a.weight;

/** @type {(among: Sample[], metric: Counter) => number} */
const shrinkage = (among, metric) =>
  among.reduce((sum, {values}) => sum - Math.min(values[metric.index], 0), 0);

const firstChild = new Int32Array(nodeCount), nextSibling = new Int32Array(nodeCount);
for (let node = nodeCount - 1; node > 0; node--) {
  nextSibling[node] = firstChild[parents[node]];
  firstChild[parents[node]] = node;
}

/**
 * @param {Func} top
 * @param {Sample[]} members
 * @param {Counter} metric
 * @param {Search} search
 * @returns {Graph}
 */
function graphDown(top, members, metric, search) {
  const [weights, hits, found, own] = [0, 0, 0, 0].map(() => new Float64Array(nodeCount));
  for (const sample of members) {
    const weight = Math.max(sample.values[metric.index], 0);
    weights[sample.node] += weight;
    own[sample.region] += weight;
    if (!search.atOrAbove[sample.node] && search.hasTag(sample)) hits[sample.region] += weight;
  }
  for (let node = nodeCount - 1; node > 0; node--) {
    if (search.atNode[node]) found[node] = hits[node] = weights[node];
    else found[node] += hits[node];
    weights[parents[node]] += weights[node];
    found[parents[node]] += found[node];
  }
  /** @type {(node: number) => Step} */
  const stepAt = node => ({node, weight: weights[node], hit: hits[node], found: found[node], own: own[node]});
  const root = new Branch(top, undefined, ({node}) => {
    const steps = [];
    for (let child = firstChild[node]; child; child = nextSibling[child])
      if (weights[child] > 0) steps.push(stepAt(child));
    return steps;
  });
  root.add(stepAt(0));
  return {root, metric, shape: "down", samples: members, shrunk: shrinkage(members, metric)};
}

/**
 * The innermost node that puts a sample in a row, or 0 if it is not in that row.
 * @param {Sample} sample
 * @param {Row} row
 */
function nodeInRow(sample, row) {
  if (sample.row === row) return sample.region;
  if (!overview.cumulative || sample.row?.scope !== row.scope) return 0;
  let node = parents[sample.region];
  while (node && frameAt(node).site !== row.site) node = parents[node];
  return node;
}

/**
 * @param {Func} top
 * @param {Row} row
 * @param {Sample[]} members
 * @param {Counter} metric
 * @param {Search} search
 * @returns {Graph}
 */
function graphUp(top, row, members, metric, search) {
  /** @type {(node: number, weight: number, own?: number, isHit?: boolean) => Step} */
  const stepAt = (node, weight, own = 0, isHit = false) => ({
    node, weight, own,
    hit: isHit || search.atNode[node] ? weight : 0,
    found: isHit || search.atOrAbove[node] ? weight : 0,
  });
  const root = new Branch(top, undefined, ({node, weight}) => parents[node] ? [stepAt(parents[node], weight)] : []);
  for (const sample of members) {
    const node = nodeInRow(sample, row), weight = sample.values[metric.index];
    if (weight > 0)
      root.add(stepAt(node, weight, node === sample.region ? weight : 0, search.findsItself(sample)));
  }
  // Unless the row is one function, its regions come between it and their callers.
  const isFunction = overview.keys.some(key => key === "region" || key === "line") &&
    root.steps.every(({node}) => frameAt(node).func === frameAt(root.steps[0].node).func);
  if (!isFunction) {
    root.known = root.branchOut(root.steps);
    root.steps = [];
    root.hit = root.own = 0;
  }
  return {root, metric, shape: isFunction ? "callers" : "regions", samples: members,
          shrunk: shrinkage(members, metric)};
}

/**
 * @param {Row} row
 * @param {Counter} metric
 * @param {Search} search
 * @returns {Graph}
 */
function graphOfRow(row, metric, search) {
  const label = row.labels.join(", "), top = {label, region: label, module: "", place: "", isHeading: true};
  const members = samples.filter(sample => nodeInRow(sample, row));
  // Upside down, a holder would be below what it holds as well as on top.
  const graph = overview.snapshot && overview.keys.includes("holder")
    ? graphDown(top, members, metric, search) : graphUp(top, row, members, metric, search);
  const {root} = graph;
  const missing = members.reduce((rest, {values}) => rest - values[metric.index], row.values[metric.index] ?? 0);
  if (missing > 0) {
    const rest = new Branch(OMITTED, root, root.follow);
    rest.weight = missing;
    root.weight += missing;
    root.known = [...root.children, rest].sort(heaviestFirst);
  }
  graph.shrunk -= Math.min(missing, 0);
  return graph;
}

/**
 * A row that has nothing to draw in the view's metric is drawn in another, in the same unit if it can be.
 * @param {View} view
 * @param {Search} search
 */
function graphOf({row, metric}, search) {
  if (!row) return graphDown(frameAt(0).func, samples, metric, search);
  const graph = graphOfRow(row, metric, search);
  const others = metrics.filter(({index}) => (row.values[index] ?? 0) > 0);
  if (graph.root.weight > 0 || !others.length) return graph;
  return graphOfRow(row, others.find(({isBytes}) => isBytes === metric.isBytes) ?? others[0], search);
}

/**
 * The branches that match, the heaviest first, without those inside one that matches as a whole.
 * @param {Branch} root
 */
function findMatches(root) {
  /** @type {Branch[]} */
  const matches = [];
  /** @type {{branch: Branch, weight: number, isMatch: boolean}[]} */
  const queue = [];
  /** @type {(branch: Branch, weight: number, isMatch: boolean) => void} */
  const enqueue = (branch, weight, isMatch) => {
    let low = 0;
    for (let high = queue.length; low < high;) {
      const middle = (low + high) >> 1;
      if (queue[middle].weight <= weight) low = middle + 1;
      else high = middle;
    }
    if (weight > 0) queue.splice(low, 0, {branch, weight, isMatch});
  };
  enqueue(root, root.found, false);
  for (let next; matches.length < MAX_MATCHES && (next = queue.pop());) {
    const {branch, isMatch} = next;
    if (isMatch) {
      matches.push(branch);
      continue;
    }
    if (branch.hit < branch.found)
      for (const child of [...branch.children].reverse()) enqueue(child, child.found, false);
    enqueue(branch, branch.hit, true);
  }
  return matches;
}
