
// The page: it keeps the view, and has the parts draw it.

/** @type {Partial<View>} */
const UNZOOMED = {zoom: [], span: undefined};

const SHAPES = overview.snapshot ? {
  down: "Holders are above what they hold.",
  callers: "Below each frame is what holds it.",
  regions: "Under the row are the places of its blocks, and below each of those is what holds it.",
} : {
  down: "Callers are above their callees.",
  callers: "Below each frame are its callers.",
  regions: "Under the row are its regions, and below each of those are its callers.",
};

/**
 * @param {View} view
 * @param {Graph} graph
 */
function captionOf({row}, {metric, shape, shrunk}) {
  const value = row?.values[metric.index] ?? null;
  const omitsTables = counterNamed(counters, "tables") && ["live", "leaked"].includes(metric.name);
  return [
    row && `${formatAmount(metric, value)} (${formatShare(value, wholeOf(metric))} of all ${spaced(metric.name)}) ` +
      `is in this row${overview.cumulative ? ", with its callees" : ""}.`,
    SHAPES[shape],
    omitsTables && "An object counts once; its tables, such as a list's items, have a metric of their own.",
    shrunk > 0 && `Stacks that shrank, by ${formatAmount(metric, shrunk)} in all, are not drawn.`,
  ].filter(Boolean).join(" ");
}

/**
 * @param {Counter} wanted
 * @param {Counter} drawn
 */
function otherMetricText(wanted, drawn) {
  const lack = `${wanted.isChange ? "growth in " : ""}"${spaced(wanted.name)}"`;
  return wanted === drawn ? "" : `This row has no ${lack}, so its graph shows "${spaced(drawn.name)}".`;
}

/**
 * @param {View} view
 * @param {Graph} graph
 * @param {Search} search
 */
function matchedText({row}, graph, search) {
  const {metric} = graph;
  const {all, own} = search.measure(graph.samples, metric);
  const share = row ? `${formatShare(all, row.values[metric.index] ?? 0)} of the row`
    : formatShare(all, wholeOf(metric));
  const inner = overview.snapshot ? "what they hold" : "callees";
  const [amount, without] = [all, own].map(value => formatAmount(metric, value));
  return `Matched ${amount} (${share})${amount === without ? "" : ` with ${inner}, ${without} without`}`;
}

class Page {
  constructor() {
    /** @type {Navigate} */
    const navigate = (changes, gesture) => this.navigate(changes, gesture);
    this.flame = new Flame(navigate);
    this.table = new Table(navigate, row => this.showGraph({row, ...UNZOOMED}));
    this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
    this.metricBox = /** @type {HTMLSelectElement} */ (byId("metric"));
    this.metricBox.append(...metrics.map(({name}) => new Option(spaced(name), name)));
    /** @type {string | undefined} */
    this.gesture = undefined;
    this.view = readAddress();
    this.search = new Search(this.view.search);
    this.graph = graphOf(this.view, this.search);
    this.matches = findMatches(this.graph.root);
    this.zoomed = this.graph.root;
    this.listen();
  }

  /**
   * Only what depends on a change is made again.
   * @param {View} view
   */
  show(view) {
    const old = this.view;
    /** @type {(...names: (keyof View)[]) => boolean} */
    const changed = (...names) => names.some(name => view[name] !== old[name]);
    this.view = view;
    if (changed("search")) this.search = new Search(view.search);
    if (changed("search", "metric", "row")) {
      this.graph = graphOf(view, this.search);
      this.matches = findMatches(this.graph.root);
    }
    this.drawGraph();
    if (changed("search", "metric", "row", "sort", "reversed")) this.table.draw(view, this.search);
  }

  drawGraph() {
    const {view, graph, search, matches} = this;
    const zoomed = this.zoomed = graph.root.descend(view.zoom);
    // An address may have been edited, or made for an earlier file.
    if (view.span && !(view.span[0] < view.span[1] && view.span[1] <= zoomed.children.length)) view.span = undefined;
    const at = matches.indexOf(zoomed), count = formatCount(matches.length) + (matches.length < MAX_MATCHES ? "" : "+");
    if (this.searchBox.value !== view.search) this.searchBox.value = view.search;
    this.metricBox.value = view.metric.name;
    byId("reset").toggleAttribute("disabled", zoomed === graph.root && !view.span);
    byId("all").hidden = !view.row;
    byId("other-metric").textContent = otherMetricText(view.metric, graph.metric);
    byId("caption").textContent = captionOf(view, graph);
    byId("matched").textContent = search.text && matchedText(view, graph, search);
    byId("steps").hidden = !matches.length;
    byId("position").textContent =
      at < 0 ? `${count} ${matches.length === 1 ? "match" : "matches"}` : `${at + 1} of ${count}`;
    this.flame.draw(view, graph, zoomed);
    drawMakers(view.row);
    document.body.style.setProperty("--bar-height", `${byId("bar").offsetHeight}px`);
  }

  /** @type {Navigate} */
  navigate(changes, gesture) {
    const view = {...this.view, ...changes}, address = addressOf(view);
    if (address === addressOf(this.view)) return;
    // Before drawing, so that Back also returns to where the page was scrolled.
    if (gesture && gesture === this.gesture) history.replaceState({}, "", address);
    else history.pushState({}, "", address);
    this.gesture = gesture;
    this.show(view);
  }

  /** @param {Partial<View>} changes */
  showGraph(changes) {
    this.navigate(changes);
    this.flame.focus();
    this.flame.reveal();
  }

  /**
   * The changes that make a counter the metric of both graph and table.
   * @param {Counter} metric
   * @returns {Partial<View>}
   */
  weighedBy(metric) {
    return {metric, sort: metric.name, reversed: false, span: undefined};
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const {matches} = this, at = matches.indexOf(this.zoomed);
    const next = matches.at(at < 0 ? Math.min(direction, 0) : (at + direction) % matches.length);
    if (!next) return;
    this.navigate({zoom: next.path, span: undefined}, "step");
    this.flame.describe(this.flame.current);
    this.flame.reveal();
  }

  /**
   * Leaves a row's zoom, then the row, then the search and any other zoom.
   * @param {boolean} isTyping
   */
  escape(isTyping) {
    const {row, span} = this.view, isZoomed = this.zoomed !== this.graph.root || span !== undefined;
    if (row && !isTyping && !isZoomed) {
      this.navigate({row: undefined, ...UNZOOMED});
      (this.table.lineOf(row) ?? this.flame.current).focus();
      return;
    }
    this.navigate(row && !isTyping ? UNZOOMED : {search: "", ...UNZOOMED});
    if (isZoomed) this.flame.reveal();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (isShortcut(event)) return;
    if (event.key === "Escape") {
      this.escape(event.target === this.searchBox);
    } else if (event.key === "/" && event.target !== this.searchBox) {
      this.searchBox.focus();
      this.searchBox.select();
    } else if (event.key === "Enter" && event.target === this.searchBox) {
      this.step(event.shiftKey ? -1 : 1);
    } else return;
    event.preventDefault();
  }

  listen() {
    this.metricBox.onchange = () => {
      const wasAtGraph = byId("flame").getBoundingClientRect().bottom > innerHeight / 2;
      const change = () => this.navigate(this.weighedBy(metrics[this.metricBox.selectedIndex]));
      if (!wasAtGraph) return keepInPlace(byId("table-frame"), change);
      change();
      this.flame.reveal();
    };
    this.searchBox.oninput = () => this.navigate({search: this.searchBox.value}, "type");
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    byId("reset").onclick = () => this.showGraph(UNZOOMED);
    byId("all").onclick = () => this.showGraph({row: undefined, ...UNZOOMED});
    byId("to-table").onclick = () => {
      byId("table-section").scrollIntoView();
      /** @type {HTMLElement | null} */ (byId("rows").querySelector("[tabindex='0']"))?.focus();
    };
    document.onkeydown = event => this.press(event);
    addEventListener("popstate", ({state}) => {
      this.gesture = undefined;
      this.show(readAddress());
      // The browser scrolls to where it was in a view that it has seen; one that was typed has no state.
      if (!state) this.flame.reveal();
    });
    let width = innerWidth;
    addEventListener("resize", () => {
      if (width !== innerWidth) this.drawAll();
      width = innerWidth;
    });
  }

  drawAll() {
    this.drawGraph();
    this.table.draw(this.view, this.search);
  }
}

/** A click may redraw or scroll the page. The rest of a double click must not hit what came under the pointer. */
function ignoreStrayClicks() {
  /** @type {HTMLElement | undefined} */
  let first;
  /** @param {MouseEvent} event */
  const judge = event => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.detail <= 1) first = target;
    // A heading's button is made anew by each sort, and keeps its id.
    else if (target !== first && !(target.id && target.id === first?.id)) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("mousedown", judge, true);
  addEventListener("click", judge, true);
}

function drawHeader() {
  const {names, count} = overview.programs, {omitted} = data;
  const subject = names.join(", ") + (count > names.length ? ` and ${formatCount(count - names.length)} more` : "");
  const kind = overview.snapshot ? "Snapshot" : overview.estimated ? "Estimated allocations" : "Allocations";
  byId("title").textContent = document.title = `${kind}${subject && ` of ${subject}`}`;
  for (const [className, text] of overview.notes) byId("notes").append(element("p", text, className));
  const cuts = [
    omitted.stacks && `[omitted] stands for frames of the ${counted(omitted.stacks, "smallest stack")}, ` +
      "which a search does not find",
    omitted.rows && `the row [omitted] stands for the ${counted(omitted.rows, "smallest row")}`,
  ].filter(Boolean);
  byId("omitted").textContent = cuts.length ? `To keep this page small, ${cuts.join(", and ")}. ` +
    "The totals and the figures of each row are complete; the other formats have everything." : "";
}

function start() {
  drawHeader();
  drawAreas();
  byId("details").textContent = overview.details;
  byId("details-section").hidden = !overview.details;
  if (!metrics.length) return;
  byId("bar").hidden = byId("flame-section").hidden = byId("table-section").hidden = false;
  const page = new Page();
  drawSurvey(row => page.showGraph({row, ...UNZOOMED}));
  page.drawAll();
  ignoreStrayClicks();
  startChart(() => page.showGraph({...page.weighedBy(peakMetric ?? firstMetric), row: undefined, ...UNZOOMED}));
  history.replaceState({}, "");
  if (page.view.zoom.length || page.view.row) page.flame.reveal();
}

start();
