// Building elements. A string only ever becomes a text node, so no name is read as markup.

/** @typedef {Node | string} Content */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * `element("p.muted", "text")` is a paragraph of that class.
 * @param {string} tagAndClasses
 * @param {Content[]} contents
 */
function element(tagAndClasses, ...contents) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...contents);
  return made;
}

/**
 * @param {string[]} headings
 * @param {HTMLElement[]} rows
 */
function table(headings, rows) {
  const head = element("tr", ...headings.map((heading) => element("th", heading)));
  return element("table", element("thead", head), element("tbody", ...rows));
}

/** @param {Content[]} cells */
function tableRow(...cells) {
  return element("tr", ...cells.map((cell) => element("td", cell)));
}

/**
 * A block of one of the theme's colors.
 * @param {string} color
 */
function swatch(color) {
  const made = element("i");
  made.style.background = `var(--${color})`;
  return made;
}

/**
 * Marks one of some buttons as pressed, and the others as not.
 * @param {Iterable<Element>} buttons
 * @param {Element} pressed
 */
function markPressed(buttons, pressed) {
  for (const button of buttons) button.setAttribute("aria-pressed", String(button === pressed));
}

/**
 * Fills a menu, and calls `choose` with the index of the choice, now and whenever it changes.
 * @param {string} id
 * @param {string[]} labels
 * @param {number} first
 * @param {(index: number) => void} choose
 */
function fillMenu(id, labels, first, choose) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  for (const label of labels) menu.add(new Option(label));
  menu.hidden = labels.length < 2;
  menu.selectedIndex = first;
  menu.addEventListener("change", () => choose(menu.selectedIndex));
  choose(first);
}
