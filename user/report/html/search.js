
// Which frames, samples and rows have a text.

class Search {
  /** @param {string} typed */
  constructor(typed) {
    this.text = typed.trim().toLowerCase();
    /** Nodes whose own frame matches. */
    this.atNode = new Uint8Array(nodeCount);
    /** Nodes that match, or have a caller that does. */
    this.atOrAbove = new Uint8Array(nodeCount);
    /** @type {Map<string[], boolean>} */
    this.verdicts = new Map();
    if (!this.text) return;
    const found = stackFrames.map(({func, place}) =>
      this.isInPlace(func, place) || this.isInPlace(func, func.place));
    for (let node = 1; node < nodeCount; node++) {
      this.atNode[node] = Number(found[data.nodes[2 * node + 1]]);
      this.atOrAbove[node] = this.atNode[node] | this.atOrAbove[parents[node]];
    }
  }

  /** @param {string} text */
  isIn(text) {
    return this.text !== "" && text.toLowerCase().includes(this.text);
  }

  /**
   * Also as a row would name it.
   * @param {Func} func
   * @param {string} place
   */
  isInPlace(func, place) {
    return this.isIn(place) || this.isIn(place ? `${func.region} (${withoutFolder(place)})` : func.region);
  }

  /** @param {string[]} labels */
  isInAny(labels) {
    if (!this.verdicts.has(labels)) this.verdicts.set(labels, labels.some(label => this.isIn(label)));
    return this.verdicts.get(labels) === true;
  }

  /**
   * By its process, type, row and the like, whatever its frames are.
   * @param {Sample} sample
   */
  hasTag({tags, row}) {
    return this.text !== "" && (this.isInAny(tags) || (row !== undefined && this.isInAny(row.labels)));
  }

  /**
   * Other than by a caller of its region.
   * @param {Sample} sample
   */
  findsItself(sample) {
    for (let node = sample.node; node !== sample.region; node = parents[node])
      if (this.atNode[node]) return true;
    return this.atNode[sample.region] === 1 || this.hasTag(sample);
  }

  /**
   * The weight that matches, and the part of it that does so without the help of a caller.
   * @param {Sample[]} among
   * @param {Counter} metric
   */
  measure(among, metric) {
    let all = 0, own = 0;
    for (const sample of among) {
      const isOwn = this.findsItself(sample), weight = sample.values[metric.index];
      if (isOwn) own += weight;
      if (isOwn || this.atOrAbove[sample.region]) all += weight;
    }
    return {all, own};
  }

  /** The rows that match, or have a sample that does. */
  findRows() {
    if (!this.text) return rows;
    const holding = new Set(samples.filter(sample => this.findsItself(sample)).map(({row}) => row));
    const sites = new Set(stackFrames.filter(({func}) => this.isIn(func.place)).map(({site}) => site));
    return rows.filter(row => holding.has(row) || sites.has(row.site) || this.isInAny(row.labels));
  }
}
