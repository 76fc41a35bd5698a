
// The answer of `why`: its verdicts, a bar and a table of all memory, and the makers of the open row.

/**
 * @typedef {{frames: string[], own: number, goesOn: boolean}} MakerStack  innermost first; `own` is the maker's frame
 * @typedef {{label: string, share: number, stacks: MakerStack[]}} Maker
 * @typedef {{holder: string, type: string, sizes: number[], makers: Maker[]}} SurveyRow  with its size at each look
 *
 * @typedef {object} Survey
 * @property {string} headline
 * @property {string} allClear  for when there is no verdict
 * @property {number[]} times  of the looks
 * @property {{kind: string, holder: string, message: string}[]} verdicts
 * @property {SurveyRow[]} rows  the largest, and those with a verdict
 * @property {number} count  of all rows, whose totals follow
 * @property {number} size
 * @property {number} growth
 */

const SPARK_WIDTH = 80, SPARK_HEIGHT = 16;
// A row that changed by less is drawn level, and its growth is 0.
const LEAST_CHANGE = 16384;

/** @type {(row: SurveyRow) => number} */
const sizeOf = ({sizes}) => sizes[sizes.length - 1];
/** @type {(row: SurveyRow) => number} */
const growthOf = row => sizeOf(row) - row.sizes[0];
/** @type {(growth: number) => string} */
const formatGrowth = growth => Math.abs(growth) < LEAST_CHANGE ? "0" : (growth > 0 ? "+" : "") + formatBytes(growth);

/**
 * From zero, so that a small wobble does not look like growth.
 * @param {number[]} times
 * @param {number[]} sizes
 */
function sparkline(times, sizes) {
  const most = Math.max(...sizes, 1), length = Math.max(...times, 1);
  const svg = /** @type {Element} */ (document.createRange().createContextualFragment("<svg><polyline/></svg>").firstChild);
  const line = svg.children[0];
  svg.setAttribute("viewBox", `-1 -1 ${SPARK_WIDTH + 2} ${SPARK_HEIGHT + 2}`);
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("points",
    sizes.map((size, i) => `${SPARK_WIDTH * times[i] / length},${SPARK_HEIGHT * (1 - size / most)}`).join(" "));
  return svg;
}

/**
 * @param {Survey} survey
 * @param {(holder: string) => HTMLElement} link
 */
function drawVerdicts(survey, link) {
  for (const {kind, holder, message} of survey.verdicts) {
    const entry = byId("verdicts").appendChild(element("li"));
    entry.append(Object.assign(link(holder), {textContent: kind}), element("span", message));
  }
  if (!survey.verdicts.length) byId("verdicts").append(element("li", survey.allClear));
}

/**
 * @param {Survey} survey
 * @param {(holder: string) => HTMLElement} link
 */
function drawWhole(survey, link) {
  const isWatched = survey.times.length > 1;
  /** @type {(name: string, size: number, growth: number, fill: string, row?: SurveyRow) => void} */
  const add = (name, size, growth, fill, row) => {
    const part = byId("whole-bar").appendChild(element("div")), line = byId("whole-rows").appendChild(element("tr"));
    const trend = element("td", "", "watched"), holder = element("td", row ? "" : name, "holder");
    part.title = `${formatBytes(size)} (${formatShare(size, survey.size)}) ${name}`;
    part.style.width = `${100 * size / Math.max(survey.size, 1)}%`;
    part.append(element("span", name));
    for (const each of [part, line]) each.style.setProperty("--fill", fill);
    line.append(element("td", formatBytes(size)), element("td", formatGrowth(growth), "watched"), trend, holder,
      element("td", row?.type, "text"), element("td", row?.makers[0]?.label, "text"));
    if (!row) return;
    const button = holder.appendChild(link(name));
    part.onclick = () => button.click();
    if (isWatched) trend.append(sparkline(survey.times, row.sizes));
  };
  let {size, growth} = survey;
  for (const [i, row] of survey.rows.entries()) {
    const isJudged = survey.verdicts.some(({holder}) => holder === row.holder);
    add(row.holder, sizeOf(row), growthOf(row), isJudged ? `hsl(${15 + 12 * (i % 4)} 85% 66%)`
      : `hsl(${AREA_HUES[i % AREA_HUES.length]} 32% ${i % 2 ? 78 : 68}%)`, row);
    size -= sizeOf(row);
    growth -= growthOf(row);
  }
  if (survey.count > survey.rows.length)
    add(`(${counted(survey.count - survey.rows.length, "smaller row")})`, size, growth, "#cfd3da");
  byId("survey-section").classList.toggle("one-look", !isWatched);
}

/** @param {(row: Row) => void} open */
function drawSurvey(open) {
  const {survey} = data;
  if (!survey) return;
  /** @param {string} holder */
  const link = holder => {
    const button = element("button", holder), [row] = rowsLabelled([holder]);
    button.toggleAttribute("disabled", !row);
    button.onclick = () => open(row);
    return button;
  };
  byId("survey-section").hidden = false;
  byId("survey-section").append(byId("notes"));
  byId("title").textContent = document.title = survey.headline;
  drawVerdicts(survey, link);
  drawWhole(survey, link);
}

/** @param {Row | undefined} open */
function drawMakers(open) {
  const makers = data.survey?.rows.find(({holder}) => holder === open?.labels[0])?.makers ?? [];
  byId("makers").hidden = !makers.length;
  byId("maker-list").replaceChildren(...makers.map(({label, share, stacks}, i) => {
    const maker = element("details");
    maker.toggleAttribute("open", i === 0);
    maker.append(element("summary", `${formatShare(share, 1)} ${label}`));
    for (const {frames, own, goesOn} of stacks)
      maker.appendChild(element("ol")).append(
        ...frames.map((frame, k) => element("li", frame, k === own ? "own" : "faint")),
        ...(goesOn ? [element("li", "...", "faint")] : []));
    return maker;
  }));
}
