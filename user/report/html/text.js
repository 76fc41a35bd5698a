
// Figures, written as in the table format, and elements that hold text.

const TENTHS = new Intl.NumberFormat("en-US", /** @type {Intl.NumberFormatOptions} */ (
  {minimumFractionDigits: 1, maximumFractionDigits: 1, useGrouping: false, roundingMode: "halfEven"}));

/** @param {number} bytes */
function formatBytes(bytes) {
  if (Math.abs(bytes) < 1024) return `${Math.round(bytes)} B`;
  let amount = bytes / 1024, unit = 0;
  for (; Math.abs(amount) >= 1023.95; unit++) amount /= 1024;
  return `${TENTHS.format(amount)} ${"KMGTPE"[unit]}iB`;
}

/** @type {(count: number) => string} */
const formatCount = count => count.toLocaleString("en-US");

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {{isBytes: boolean}} counter
 * @param {number | null} value
 */
function formatAmount(counter, value) {
  if (value === null) return "-";
  return (overview.estimated ? "~" : "") + (counter.isBytes ? formatBytes(value) : formatCount(value));
}

/** @type {(part: number | null, whole: number) => string} */
const formatShare = (part, whole) =>
  part !== null && part >= 0 && whole > 0 ? `${TENTHS.format(100 * part / whole)}%` : "-";

/** @type {(ns: number) => string} */
const formatTime = ns => ns < 1e9 ? `${Math.round(ns / 1e6)} ms` : `${+(ns / 1e9).toFixed(2)} s`;

/** @type {(name: string) => string} */
const spaced = name => name.replaceAll("_", " ");

/** @type {(place: string) => string} */
const withoutFolder = place => place.slice(place.lastIndexOf("/") + 1);

/**
 * A number below 2 ** 24.
 * @param {string} text
 */
function hash(text) {
  let value = 0;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x9e3779b1);
  return value >>> 8;
}

/** @type {(id: string) => HTMLElement} */
const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} [text]
 * @param {string} [className]
 */
function element(tag, text = "", className = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

/**
 * Makes `item` the one place in `group` where Tab stops; arrows reach the others.
 * @param {HTMLElement} group
 * @param {HTMLElement} item
 */
function setTabStop(group, item) {
  group.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
  item.tabIndex = 0;
}

/**
 * Scrolls so that a change above `anchor` does not move it on the screen.
 * @param {HTMLElement} anchor
 * @param {() => void} change
 */
function keepInPlace(anchor, change) {
  const before = anchor.getBoundingClientRect().top;
  change();
  scrollBy(0, anchor.getBoundingClientRect().top - before);
}

/** @type {(event: KeyboardEvent) => boolean} */
const isShortcut = event => event.altKey || event.ctrlKey || event.metaKey;
