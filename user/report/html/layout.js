
// From a graph to the boxes that there is room for.

const NARROWEST_FRAME = 3, MAX_FRAMES = 12000;
// Opening a hatched box enlarges it at least so many times, so that its frames appear in the end.
const LEAST_ENLARGEMENT = 8;
// Below a frame with this share of the width, even the thinnest hatched box is drawn.
const WIDE_SHARE = 0.25;

/**
 * @typedef {object} Box
 * @property {Branch} branch  for a hatched box, the parent of its frames
 * @property {Span} [span]  the frames that a hatched box stands for
 * @property {Box} [parent]
 * @property {number} depth
 * @property {number} weight
 * @property {number} left  as a share of the graph's width
 * @property {number} width  likewise
 * @property {boolean} [isAbove]  it is on the way to what is zoomed, and not to scale
 * @property {boolean} [hidesMatch]
 */

/**
 * @param {Box} parent
 * @param {Span} span  the children to place
 * @param {number} whole  the weight that fills the width
 * @param {number} least  the narrowest width
 */
function placeChildren(parent, [from, to], whole, least) {
  const {branch} = parent, {children} = branch, depth = parent.depth + 1;
  /** @type {Box[]} */
  const boxes = [];
  for (let next = from, left = parent.left; next < to;) {
    const first = next;
    let {weight, found} = children[next++];
    if (weight / whole >= least) {
      boxes.push({branch: children[first], parent, depth, weight, left, width: weight / whole});
    } else {
      for (; next < to && weight + children[next].weight <= whole / LEAST_ENLARGEMENT; next++) {
        weight += children[next].weight;
        found += children[next].found;
      }
      const width = Math.max(weight / whole, least);
      if (weight / whole >= least || parent.width >= WIDE_SHARE)
        boxes.push({branch, span: [first, next], parent, depth, weight, width, hidesMatch: found > 0,
                    left: Math.min(left, parent.left + parent.width - width)});
      else parent.hidesMatch ||= found > 0;
    }
    left += weight / whole;
  }
  return boxes;
}

/**
 * Row by row, and from the left.
 * @param {Branch} zoomed
 * @param {Span | undefined} span
 * @param {number} least  the narrowest width
 * @returns {Box[]}
 */
function layOut(zoomed, span, least) {
  /** @type {Box[]} */
  const boxes = [];
  for (const branch of zoomed.lineage)
    boxes.push({branch, parent: boxes.at(-1), depth: boxes.length, weight: branch.weight, left: 0, width: 1,
                isAbove: branch !== zoomed || span !== undefined});
  const top = boxes.length - 1;
  const whole = span ? zoomed.children.slice(...span).reduce((sum, {weight}) => sum + weight, 0) : zoomed.weight;
  for (let i = top; i < boxes.length; i++) {
    const box = boxes[i];
    if (box.span) continue;
    // A long chain of whole widths would not get shorter.
    if (i - top > MAX_FRAMES) return least < WIDE_SHARE ? layOut(zoomed, span, 2 * least) : boxes;
    boxes.push(...placeChildren(box, i === top && span || [0, box.branch.children.length], whole, least));
  }
  return boxes;
}
