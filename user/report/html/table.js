
// The table: its order, its columns, and its mouse and keys.

const ROWS_AT_FIRST = 50;
// A column is wide enough for so many of its names; the longest may wrap.
const UNWRAPPED_SHARE = 0.8;

/** @typedef {{name: string, key?: number, counter?: Counter}} Column  the share has neither */

/** @type {Column} */
const SHARE = {name: "share"};
/** @type {Column[]} */
const columns = [
  SHARE,
  ...overview.keys.map((name, key) => ({name, key})),
  ...counters.map(counter => ({name: counter.name, counter})),
];

/**
 * @param {Row[]} some
 * @param {Column} column
 * @param {boolean} reversed
 */
function sortRows(some, {key = 0, counter}, reversed) {
  const collator = new Intl.Collator("en", {numeric: true});
  /** @type {(a: Row, b: Row) => number} */
  const compare = counter ? (a, b) => (b.values[counter.index] ?? 0) - (a.values[counter.index] ?? 0)
    : (a, b) => collator.compare(a.labels[key], b.labels[key]);
  return [...some].sort((a, b) => reversed ? compare(b, a) : compare(a, b));
}

class Table {
  /**
   * @param {Navigate} navigate
   * @param {(row: Row) => void} select
   */
  constructor(navigate, select) {
    this.navigate = navigate;
    this.select = select;
    this.body = byId("rows");
    this.limit = ROWS_AT_FIRST;
    /** @type {Row[]} */
    this.listed = [];
    /** @type {Row[]} */
    this.drawn = [];
    /** @type {Row | undefined} */
    this.opened = undefined;
    /** @type {{view: View, search: Search} | undefined} */
    this.shown = undefined;
    this.body.onclick = ({target}) => {
      // The end of a drag over a name that is to be copied is no click on its row.
      const isDrag = !getSelection()?.isCollapsed && this.body.contains(getSelection()?.anchorNode ?? null);
      const line = /** @type {HTMLElement} */ (target).closest("tr");
      if (line && !isDrag) select(this.drawn[line.sectionRowIndex]);
    };
    this.body.onkeydown = event => this.press(event);
    this.body.addEventListener("focusin", ({target}) => setTabStop(this.body, /** @type {HTMLElement} */ (target)));
    byId("more").onclick = () => this.showMore();
  }

  /**
   * @param {Column} column
   * @param {View} view
   */
  headingOf(column, view) {
    const {name, key, counter} = column, heading = element("th", "", key === undefined ? "" : "name");
    if (column === SHARE)
      return Object.assign(heading, {textContent: name, title: `Of all ${spaced(view.metric.name)}`});
    const button = heading.appendChild(element("button", spaced(name) + (counter?.isBound ? "\n(at most)" : "")));
    if (key !== undefined) {
      const lengths = this.drawn.map(({labels}) => labels[key].length).sort((a, b) => a - b);
      heading.style.setProperty("--usual-length", `${lengths[Math.floor(UNWRAPPED_SHARE * lengths.length)] ?? 0}ch`);
    }
    button.id = `sort-${name}`;
    button.title = counter?.meaning ?? "";
    if (name === view.sort) heading.setAttribute("aria-sort", !counter === view.reversed ? "descending" : "ascending");
    // The graph follows the table's metric. Rows do not share out a peak, but did hold something at it.
    const metric = (counter?.isBound ? peakMetric : counter?.isWeight && counter) || view.metric;
    button.onclick = () => {
      const reversed = name === view.sort && !view.reversed;
      keepInPlace(byId("table-frame"), () => this.navigate({metric, sort: name, reversed, span: undefined}));
      byId(button.id).focus({preventScroll: true});
      byId(button.id).scrollIntoView({block: "nearest", inline: "nearest"});
    };
    return heading;
  }

  /**
   * @param {Column[]} order
   * @param {View} view
   */
  fill(order, view) {
    const whole = wholeOf(view.metric), lines = document.createDocumentFragment();
    for (const row of this.drawn) {
      const line = lines.appendChild(element("tr")), weight = row.values[view.metric.index];
      for (const {key, counter} of order) {
        if (counter) line.append(element("td", formatAmount(counter, row.values[counter.index])));
        else if (key !== undefined) line.append(element("td", row.labels[key], "name"));
        else line.appendChild(element("td", formatShare(weight, whole), "share"))
          .style.setProperty("--share", `${100 * Math.max(weight ?? 0, 0) / Math.max(whole, 1)}%`);
      }
      line.tabIndex = -1;
      if (row === view.row) line.setAttribute("aria-current", "true");
      if (row !== this.listed[lines.childElementCount - 1]) line.className = "after-gap";
    }
    byId("headings").replaceChildren(...order.map(column => this.headingOf(column, view)));
    this.body.replaceChildren(lines);
  }

  /**
   * @param {View} view
   * @param {Search} search
   */
  draw(view, search) {
    const sorted = columns.find(({name}) => name === view.sort) ?? SHARE, frame = byId("table-frame");
    const focused = this.body.contains(document.activeElement)
      ? this.drawn[/** @type {HTMLTableRowElement} */ (document.activeElement).sectionRowIndex] : undefined;
    if (search.text !== this.shown?.search.text) this.limit = ROWS_AT_FIRST;
    // Escape returns to the row that was open, so that row stays until the order changes.
    const isSameOrder = view.sort === this.shown?.view.sort && view.reversed === this.shown.view.reversed;
    this.opened = view.row ?? (isSameOrder ? this.opened : undefined);
    this.shown = {view, search};
    this.listed = sortRows(search.findRows(), sorted, view.reversed);
    // The open row is shown however far down it is, without the thousands that may come before it.
    this.drawn = this.listed.filter((row, position) => position < this.limit || row === this.opened);
    this.fill(columns, view);
    // Where not every column fits, the one that matters comes first.
    if (frame.scrollWidth > frame.clientWidth) this.fill([sorted, ...columns.filter(each => each !== sorted)], view);
    frame.scrollLeft = 0;
    const stop = this.lineOf(focused ?? view.row) ?? this.lineAt(0), hidden = this.listed.length - this.drawn.length;
    if (stop) setTabStop(this.body, stop);
    if (focused) stop?.focus({preventScroll: true});
    byId("table-title").textContent = `By ${overview.keys.join(", ")}${overview.cumulative ? ", with callees" : ""}`;
    byId("table-note").textContent = !search.text ? "" :
      `${formatCount(this.listed.length)} of ${counted(rows.length, "row")} with a match, each shown whole`;
    byId("more").hidden = hidden <= 0;
    byId("more").textContent = `Show more (${formatCount(hidden)} left)`;
  }

  /** @param {number} position */
  lineAt(position) {
    return /** @type {HTMLElement | undefined} */ (this.body.children[position]);
  }

  /** @param {Row | undefined} row */
  lineOf(row) {
    return row && this.lineAt(this.drawn.indexOf(row));
  }

  showMore() {
    const first = this.limit;
    this.limit *= 4;
    if (this.shown) this.draw(this.shown.view, this.shown.search);
    this.lineAt(first)?.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (isShortcut(event)) return;
    const at = /** @type {HTMLTableRowElement} */ (event.target).sectionRowIndex;
    /** @type {Record<string, number>} */
    const moves = {ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: this.body.children.length - 1};
    if (event.key === "Enter" || event.key === " ") this.select(this.drawn[at]);
    else if (event.key in moves) this.lineAt(moves[event.key])?.focus();
    else return;
    event.preventDefault();
  }
}
