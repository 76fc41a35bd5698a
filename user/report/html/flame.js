
// The flame graph: its frames, what is said of one, and its mouse and keys.

const ROW_HEIGHT = 20, NARROWEST_LABEL = 36, NAMED_LINES = 3;
// In pixels, of a wide letter in the bar.
const LETTER_WIDTH = 9;

/**
 * Without its middle, as a name may end with a line number.
 * @param {string} text
 * @param {number} length
 */
function shortened(text, length) {
  const letters = [...text], half = Math.max(Math.floor(length / 2), 1);
  return letters.length <= length ? text : `${letters.slice(0, half).join("")}\u2026${letters.slice(-half).join("")}`;
}

/** @type {(span: Span) => string} */
const smallLabel = ([from, to]) => counted(to - from, "small frame");

/**
 * The places of some weights, the heaviest first; or "" if none is known.
 * @param {[string, number][]} weighted
 * @param {(place: string) => string} shorten
 */
function listPlaces(weighted, shorten) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const [place, weight] of weighted)
    if (place && weight > 0) sums.set(place, (sums.get(place) ?? 0) + weight);
  const places = [...sums].sort((a, b) => b[1] - a[1]).map(([place]) => shorten(place));
  const others = places.length - NAMED_LINES;
  return places.slice(0, NAMED_LINES).join(", ") + (others > 0 ? ` and ${counted(others, "more line")}` : "");
}

class Flame {
  /** @param {Navigate} navigate */
  constructor(navigate) {
    this.navigate = navigate;
    this.area = byId("flame");
    /** @type {Map<EventTarget | null, Box>} */
    this.boxes = new Map();
    /** @type {{view: View, graph: Graph} | undefined} */
    this.shown = undefined;
    this.area.onclick = event => this.open(this.boxes.get(event.target));
    this.area.onmouseover = event => this.describe(event.target);
    this.area.onmouseleave = () => this.describe(document.activeElement);
    this.area.onkeydown = event => this.press(event);
    this.area.addEventListener("focusout", () => this.describe(null));
    this.area.addEventListener("focusin", ({target}) => {
      setTabStop(this.area, /** @type {HTMLElement} */ (target));
      this.describe(target);
    });
  }

  /**
   * @param {Box} box
   * @param {number} pixels  the graph's width
   */
  frameOf(box, pixels) {
    const {func, hit, weight} = box.branch;
    const label = box.span ? smallLabel(box.span) : func.label;
    const frame = element("div", box.width * pixels >= NARROWEST_LABEL ? label : "", "frame");
    frame.classList.toggle("above", box.isAbove === true);
    frame.classList.toggle("hides-match", box.hidesMatch === true);
    if (box.span) frame.classList.add("small");
    else if (func.isHeading) frame.classList.add("plain");
    // The module sets the hue, and the name varies it a little.
    const shade = hash(func.label) / 2 ** 24, hue = 8 + 36 * hash(func.module) / 2 ** 24 + 10 * shade;
    frame.style.cssText = `left:${100 * box.left}%;width:${100 * box.width}%;top:${box.depth * ROW_HEIGHT}px;` +
      `--hue:${hue.toFixed()};--light:${(66 + 10 * shade).toFixed()}%`;
    if (hit > 0 && !box.span) {
      frame.classList.add("match");
      frame.style.setProperty("--hit", `${100 * hit / weight}%`);
    }
    frame.tabIndex = -1;
    frame.setAttribute("role", "button");
    frame.setAttribute("aria-label", label);
    this.boxes.set(frame, box);
    return frame;
  }

  /**
   * @param {View} view
   * @param {Graph} graph
   * @param {Branch} zoomed
   */
  draw(view, graph, zoomed) {
    const {area} = this, pixels = Math.max(area.clientWidth, 1);
    const hadFocus = area.contains(document.activeElement);
    const boxes = graph.root.weight > 0 ? layOut(zoomed, view.span, NARROWEST_FRAME / pixels) : [];
    this.shown = {view, graph};
    this.boxes.clear();
    const frames = boxes.map(box => this.frameOf(box, pixels));
    const nothing = `No stack ${view.row ? "of this row " : ""}has any ${spaced(view.metric.name)}.`;
    area.replaceChildren(...frames.length ? frames : [nothing]);
    area.style.height = `${(1 + (boxes.at(-1)?.depth ?? 0)) * ROW_HEIGHT}px`;
    area.tabIndex = -1;
    if (frames.length) setTabStop(area, frames[boxes.findIndex(box => !box.isAbove)]);
    this.describe(null);
    if (hadFocus) this.focus();
  }

  /** Where the keyboard is, or would arrive: after drawing, the frame that is zoomed. */
  get current() {
    return /** @type {HTMLElement} */ (this.area.querySelector("[tabindex='0']") ?? this.area);
  }

  focus() {
    this.current.focus({preventScroll: true});
  }

  /** Scrolls to the current frame, unless it is in sight with some room for what is below it. */
  reveal() {
    const top = byId("readout").getBoundingClientRect().bottom - byId("bar").getBoundingClientRect().top;
    const room = innerHeight - top;
    const at = this.current.getBoundingClientRect().top;
    const start = byId("flame-section").getBoundingClientRect().top;
    if (at < top || at > top + 0.8 * room) scrollBy(0, Math.max(start - top, at - top - room / 2));
  }

  /**
   * @param {Branch} branch
   * @param {(place: string) => string} shorten
   */
  placesOf({steps, func, parent}, shorten) {
    /** @type {(words: string, weigh: (step: Step) => [number, number]) => string[]} */
    const phrase = (words, weigh) => {
      const list = listPlaces(steps.map(weigh).map(([node, weight]) => [frameAt(node).place, weight]), shorten);
      return list ? [`${words} ${list}`] : [];
    };
    const isInverted = this.shown?.graph.shape !== "down";
    const isOfTouches = isOfPages || this.shown?.graph.metric.name === "resident_bytes";
    const phrases = [
      ...isInverted
        ? phrase(parent?.steps.length ? "calls the frame above at" : "calls at", s => [s.node, s.weight - s.own])
        : phrase("called at", s => [parents[s.node], s.weight]),
      ...phrase(isOfTouches ? "touches pages at" : "allocates at", s => [s.node, s.own]),
    ];
    return phrases.join("; ") || (func.place && `defined at ${shorten(func.place)}`);
  }

  /** @param {EventTarget | null} frame */
  describe(frame) {
    const box = this.boxes.get(frame);
    let what = "Click a frame to zoom, or a row for its own graph.";
    let where = "Arrows and Enter work too, and Escape goes back.";
    if (box && this.shown) {
      const {view, graph} = this.shown, {branch, span, weight} = box;
      const share = formatShare(weight, graph.root.weight) + (view.row ? " of the row" : "");
      what = `${formatAmount(graph.metric, weight)} (${share}) ` +
        (span ? `${smallLabel(span)} under ${branch.func.label}` : branch.func.region);
      const own = !span && branch.own > 0 && branch.own < weight
        ? `${formatAmount(graph.metric, branch.own)} of it is its own` : "";
      /** @type {(shorten: (place: string) => string) => string} */
      const details = shorten =>
        span ? "Click to open them" : [this.placesOf(branch, shorten), own].filter(Boolean).join("; ");
      where = details(withoutFolder);
      /** @type {HTMLElement} */ (frame).title = `${what}\n${details(place => place)}`.trim();
    }
    byId("pointed").textContent = shortened(what, 2 * innerWidth / LETTER_WIDTH);
    byId("place").textContent = where;
  }

  /** @param {Box | undefined} box */
  open(box) {
    if (!box) return;
    this.navigate({zoom: box.branch.path, span: box.span});
    this.focus();
    this.reveal();
  }

  /**
   * Clear of the frame's own description, which may hang below the bar.
   * @param {HTMLElement} frame
   */
  moveTo(frame) {
    frame.focus();
    scrollBy(0, Math.min(frame.getBoundingClientRect().top - byId("readout").getBoundingClientRect().bottom, 0));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const box = this.boxes.get(event.target), all = [...this.boxes.values()];
    if (!box || isShortcut(event)) return;
    const level = all.filter(each => each.depth === box.depth), at = level.indexOf(box);
    /** @type {Record<string, Box | undefined>} */
    const moves = {ArrowLeft: level[at - 1], ArrowRight: level[at + 1], Home: level[0], End: level.at(-1),
                   ArrowUp: box.parent, ArrowDown: all.find(each => each.parent === box)};
    if (event.key === "Enter" || event.key === " ") this.open(box);
    else if (event.key in moves)
      this.moveTo(/** @type {HTMLElement} */ (this.area.children[all.indexOf(moves[event.key] ?? box)]));
    else return;
    event.preventDefault();
  }
}
