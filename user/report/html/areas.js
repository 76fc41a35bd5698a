
// A snapshot's resident memory: a bar of its areas, and how much of it the graph covers.

const SMALL_COVERAGE = 0.5;
// Up to here, the graph's total and the areas that it covers pass for the same figure.
const NOTABLE_EXCESS = 1.1;
// In pixels: on a phone the list of areas would fill the screen, so it starts folded.
const WIDEST_PHONE = 600;
const AREA_HUES = [200, 150, 265, 325, 175, 230, 100, 295, 75, 250, 350];

/** @type {(areas: Area[]) => number} */
const bytesIn = areas => areas.reduce((sum, {bytes}) => sum + bytes, 0);

/**
 * @param {Area[]} inside
 * @param {Area[]} outside  the largest first
 */
function drawCoverage(inside, outside) {
  const covered = bytesIn(inside), whole = covered + bytesIn(outside), {processes, countsPagesOnce} = data.resident;
  const sharing = countsPagesOnce ? "with the pages that they share counted once" : "which each count the pages that they share";
  const isSmall = covered < SMALL_COVERAGE * whole;
  const drawn = counterNamed(counters, "live_bytes")?.total ?? 0;
  const part = `${isSmall ? "only " : ""}${formatBytes(covered)} (${formatShare(covered, whole)})`;
  byId("coverage").className = isSmall ? "warning" : "";
  byId("coverage").textContent = [
    `The graph covers ${part} of the ${formatBytes(whole)} that is resident` +
      (processes > 1 ? ` in ${formatCount(processes)} processes, ${sharing}.` : "."),
    isSmall && `The largest part outside it is ${formatBytes(outside[0].bytes)} of ${outside[0].name}: ` +
      `${outside[0].meaning}.`,
    drawn > NOTABLE_EXCESS * covered && `${countsPagesOnce ? "By live bytes, the" : "The"} graph's own total is ` +
      `${formatBytes(drawn)}, as it counts each block whole, even if untouched, ` +
      `${countsPagesOnce && processes > 1 ? "shared, " : ""}swapped out or in another area.`,
  ].filter(Boolean).join(" ");
}

/**
 * @param {string} title
 * @param {Area[]} areas
 * @param {number} whole
 */
function drawAreaGroup(title, areas, whole) {
  if (!areas.length) return;
  const group = byId("area-lists").appendChild(element("div"));
  group.append(element("h3", title));
  const list = group.appendChild(element("ul"));
  for (const [i, {name, bytes, meaning, isInGraph}] of areas.entries()) {
    const part = byId("area-bar").appendChild(element("div")), entry = list.appendChild(element("li"));
    const words = element("span", "", "label");
    words.append(element("b", name), `: ${meaning}`);
    entry.append(element("span", formatBytes(bytes), "figure"), words);
    part.title = `${formatBytes(bytes)} (${formatShare(bytes, whole)}) ${words.textContent}`;
    part.style.width = `${100 * bytes / whole}%`;
    part.append(element("span", name));
    // What the graph covers has the graph's warm colours.
    for (const each of [part, entry])
      each.style.setProperty("--fill", isInGraph ? `hsl(${20 + 20 * i} 85% 66%)`
        : `hsl(${AREA_HUES[i % AREA_HUES.length]} 32% ${i % 2 ? 78 : 68}%)`);
  }
}

function drawAreas() {
  const areas = [...data.resident.areas].sort((a, b) => b.bytes - a.bytes), whole = bytesIn(areas);
  const inside = areas.filter(area => area.isInGraph), outside = areas.filter(area => !area.isInGraph);
  if (!areas.length) return;
  byId("resident-section").hidden = false;
  byId("area-details").toggleAttribute("open", innerWidth > WIDEST_PHONE);
  byId("area-covered").style.width = `${100 * bytesIn(inside) / whole}%`;
  byId("area-covered").hidden = !inside.length;
  drawCoverage(inside, outside);
  drawAreaGroup("In the graph", inside, whole);
  drawAreaGroup("Not in the graph", outside, whole);
}
