// The devices as colored cells on a canvas.

/**
 * @typedef {object} Coloring
 * @property {Int32Array} classes  For each rank, one of `count` classes, or ABSENT.
 * @property {number} count
 */

/** The class of a device that has no part in what is shown. */
const ABSENT = -1;

const MOST_HUES = 48;
const FIRST_HUE = 262;

/** Among more devices, cells are so small that hues from all round the circle would blend to gray. */
const MOST_FOR_ALL_HUES = 1024;

/**
 * Each class has a pale hue, and the devices of `lit` have theirs at full strength.
 * @param {Pen} pen
 * @param {DeviceGrid} grid
 * @param {Coloring} coloring
 * @param {number[]} lit
 */
function paintDevices(pen, grid, { classes, count }, lit) {
  const hues = Math.min(count, MOST_HUES);
  /** @param {number} rank */
  const hueOf = (rank) => Math.floor((classes[rank] * hues) / count);
  const hueStep = (classes.length > MOST_FOR_ALL_HUES ? 100 : 330) / (hues + 1);
  /** @type {(tone: string, hue: number) => string} */
  const color = (tone, hue) => `oklch(${themeColor(tone)} ${FIRST_HUE - hue * hueStep})`;

  /** @type {number[][]} */
  const byHue = indices(hues).map(() => []);
  /** @type {number[]} */
  const absent = [];
  for (const rank of grid.ranks()) (classes[rank] === ABSENT ? absent : byHue[hueOf(rank)]).push(rank);
  paintCells(pen, grid, absent, themeColor("well"), themeColor("slate"));
  const ink = themeColor("ink");
  byHue.forEach((ranks, hue) => paintCells(pen, grid, ranks, color("unlit", hue), ink));
  if (lit.length) paintCells(pen, grid, lit, color("lit", hueOf(lit[0])), themeColor("on-color"));

  for (let node = grid.firstNode; grid.label && node < grid.firstNode + grid.nodes; ++node) {
    const { x, y } = grid.corner(node * grid.mesh.perNode);
    paintText(pen, `node ${node}`, x, y - 10, "left");
  }
}

/**
 * @param {Pen} pen
 * @param {DeviceGrid} grid
 * @param {number[]} ranks
 * @param {string} color
 * @param {string} ink
 */
function paintCells(pen, grid, ranks, color, ink) {
  const { cell } = grid;
  pen.fillStyle = color;
  for (const rank of ranks) {
    const { x, y } = grid.corner(rank);
    if (cell < 10) {
      pen.fillRect(x, y, cell, cell);
      continue;
    }
    pen.beginPath();
    pen.roundRect(x, y, cell, cell, Math.min(cell / 6, 4));
    pen.fill();
    if (grid.label) paintText(pen, String(rank), x + cell / 2, y + cell / 2 + 1, "center", ink);
    pen.fillStyle = color;
  }
}
