// Where the devices lie on the map, node by node.

const MAP_HEIGHT = 460;
const LARGEST_PITCH = 64;
const SMALLEST_PITCH = 3;
/** From this pitch on, cells are numbered and nodes are named. */
const LABELED_PITCH = 26;

/** Where each device of a run of nodes lies, when a cell and the gap after it take `pitch` pixels. */
class DeviceGrid {
  /**
   * @param {Mesh} mesh
   * @param {number} width
   * @param {number} pitch
   * @param {number} firstNode
   * @param {number} nodes
   */
  constructor(mesh, width, pitch, firstNode, nodes) {
    this.mesh = mesh;
    this.pitch = pitch;
    this.firstNode = firstNode;
    this.nodes = nodes;
    this.cell = pitch - (pitch < 5 ? 0 : Math.ceil(pitch / 16));
    this.label = pitch >= LABELED_PITCH ? 18 : 0;
    this.rows = Math.max(1, Math.floor(Math.sqrt(mesh.perNode / 2)));
    this.columns = Math.ceil(mesh.perNode / this.rows);

    const inner = this.columns * pitch;
    const gap = clamp(Math.round(pitch / 2), 2, 14);
    const most = Math.max(1, Math.floor((width + gap) / (inner + gap)));
    // Groups repeat with a period that divides the nodes, so such a row lines them up.
    const divisor = indices(most + 1).reduce((best, n) => (nodes % n === 0 ? n : best), 1);
    this.across = divisor === nodes || 2 * divisor > most ? divisor : most;
    const spread = Math.floor((width - inner) / Math.max(this.across - 1, 1));
    this.nodeWidth = clamp(spread, inner + gap, inner + 3 * gap);
    this.nodeHeight = this.label + this.rows * pitch + gap;
    this.width = (this.across - 1) * this.nodeWidth + inner;
    this.height = Math.ceil(nodes / this.across) * this.nodeHeight - gap;
  }

  /**
   * The grid with the largest cells that fits; cells a third smaller are better if they fill the width.
   * @param {Mesh} mesh
   * @param {number} width
   */
  static fitting(mesh, width, firstNode = 0, nodes = mesh.ranks.length / mesh.perNode) {
    const grids = indices(LARGEST_PITCH - SMALLEST_PITCH + 1).map(
      (less) => new DeviceGrid(mesh, width, LARGEST_PITCH - less, firstNode, nodes),
    );
    const fitting = grids.filter((grid) => grid.width <= width && grid.height <= MAP_HEIGHT);
    const filling = fitting.find(
      (grid) => grid.width > 0.9 * width && 3 * grid.pitch >= 2 * fitting[0].pitch,
    );
    return filling ?? fitting[0] ?? grids[grids.length - 1];
  }

  ranks() {
    const first = this.firstNode * this.mesh.perNode;
    return indices(this.nodes * this.mesh.perNode).map((index) => first + index);
  }

  /** @param {number} rank */
  corner(rank) {
    const node = this.mesh.nodeOf(rank) - this.firstNode;
    const slot = rank % this.mesh.perNode;
    const top = Math.floor(node / this.across) * this.nodeHeight + this.label;
    return {
      x: (node % this.across) * this.nodeWidth + (slot % this.columns) * this.pitch,
      y: top + Math.floor(slot / this.columns) * this.pitch,
    };
  }

  /**
   * The device at a point, or beside it in the same node.
   * @param {number} x
   * @param {number} y
   */
  rankAt(x, y) {
    const [across, down] = [Math.floor(x / this.nodeWidth), Math.floor(y / this.nodeHeight)];
    const node = down * this.across + across;
    if (x < 0 || y < 0 || across >= this.across || node >= this.nodes) return undefined;
    const column = clamp(Math.floor((x % this.nodeWidth) / this.pitch), 0, this.columns - 1);
    const row = clamp(Math.floor(((y % this.nodeHeight) - this.label) / this.pitch), 0, this.rows - 1);
    const slot = Math.min(row * this.columns + column, this.mesh.perNode - 1);
    return (this.firstNode + node) * this.mesh.perNode + slot;
  }

  /**
   * The device above or below this one.
   * @param {number} rank
   * @param {number} down  1 or -1.
   */
  rankBelow(rank, down) {
    const { x, y } = this.corner(rank);
    const row = Math.floor((rank % this.mesh.perNode) / this.columns) + down;
    const wraps = row < 0 || row >= this.rows;
    const distance = wraps ? this.nodeHeight - (this.rows - 1) * this.pitch : this.pitch;
    return this.rankAt(x, y + down * distance) ?? rank;
  }
}
