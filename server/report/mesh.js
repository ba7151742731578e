// The device matrix and layouts, as device_matrix/ defines them.

/** @typedef {{axis: number, parts: number}} Cut  An axis of LOCAL keeps all of its parts. */
/** @typedef {{dims: Cut[][], pending: number[]}} Layout */
/** @typedef {{begin: number, end: number}} Piece  Half open. */

const LOCAL = -1;
const PIPELINE_AXIS = 0;

/** Of one dimension; a slice may have more. */
const MOST_PIECES = 256;

/** Axes go by their index. A position is an index into the device list. */
class Mesh {
  /** @param {PlanSummary} plan */
  constructor({ deviceMatrix, cluster }) {
    this.names = deviceMatrix.axes.map((axis) => axis.name);
    this.sizes = deviceMatrix.axes.map((axis) => axis.size);
    this.strides = this.sizes.map((_, axis) => product(this.sizes.slice(axis + 1)));
    this.ranks = deviceMatrix.devices.length ? deviceMatrix.devices : indices(product(this.sizes));
    this.positions = new Int32Array(this.ranks.length);
    this.ranks.forEach((rank, position) => (this.positions[rank] = position));
    this.perNode = cluster.devicesPerNode;
  }

  /** @param {string[]} names */
  axesNamed(names) {
    return names.map((name) => this.names.indexOf(name));
  }

  /**
   * Those with more than one position.
   * @param {number[]} left
   */
  axesBut(left) {
    return indices(this.sizes.length).filter((axis) => this.sizes[axis] > 1 && !left.includes(axis));
  }

  /** @param {number[]} axes */
  sizeOf(axes) {
    return product(axes.map((axis) => this.sizes[axis]));
  }

  /** @param {number} rank */
  nodeOf(rank) {
    return Math.floor(rank / this.perNode);
  }

  /**
   * @param {number} rank
   * @param {number} axis
   */
  coordinate(rank, axis) {
    return Math.floor(this.positions[rank] / this.strides[axis]) % this.sizes[axis];
  }

  /**
   * A device's coordinates on some axes as one number, the first axis major.
   * @param {number} rank
   * @param {number[]} axes
   */
  indexOn(rank, axes) {
    return axes.reduce((index, axis) => index * this.sizes[axis] + this.coordinate(rank, axis), 0);
  }

  /**
   * The ranks that differ from this one only along these axes, in the order of the device list.
   * @param {number} rank
   * @param {number[]} axes
   */
  groupOf(rank, axes) {
    let members = [this.positions[rank]];
    for (const axis of [...axes].sort((a, b) => a - b)) {
      const own = this.coordinate(rank, axis);
      const moves = indices(this.sizes[axis]).map((index) => (index - own) * this.strides[axis]);
      members = members.flatMap((member) => moves.map((move) => member + move));
    }
    return members.map((position) => this.ranks[position]);
  }

  /**
   * Reads "dp,_,3.tp/sum=cp".
   * @param {string} text
   * @returns {Layout}
   */
  parseLayout(text) {
    const [entries, pending] = text.split("/sum=");
    /** @param {string} word */
    const cut = (word) => {
      const axis = this.names.indexOf(word);
      return axis < 0 ? { axis: LOCAL, parts: Number(word) } : { axis, parts: this.sizes[axis] };
    };
    return {
      dims: (entries ? entries.split(",") : []).map((entry) =>
        entry === "_" ? [] : entry.split(".").map(cut),
      ),
      pending: pending ? this.axesNamed(pending.split(".")) : [],
    };
  }

  /**
   * What a device holds of one dimension: `count` pieces of one length, and the first of them.
   * Each cut makes ceiling chunks, so 5 over 4 is 2, 2, 1, 0.
   * @param {number} rank
   * @param {number} length
   * @param {Cut[]} cuts
   */
  heldPieces(rank, length, cuts) {
    /** @type {Piece[]} */
    let pieces = [{ begin: 0, end: length }];
    let count = 1;
    for (const { axis, parts } of cuts) {
      const kept =
        axis === LOCAL ? indices(Math.min(parts, MOST_PIECES)) : [this.coordinate(rank, axis)];
      if (axis === LOCAL) count *= parts;
      pieces = pieces.flatMap((piece) => kept.map((index) => chunkOf(piece, parts, index)));
      pieces = pieces.slice(0, MOST_PIECES);
    }
    return { pieces, count };
  }
}

/**
 * @param {Piece} piece
 * @param {number} parts
 * @param {number} index
 */
function chunkOf({ begin, end }, parts, index) {
  const chunk = Math.ceil((end - begin) / parts);
  return {
    begin: Math.min(begin + index * chunk, end),
    end: Math.min(begin + (index + 1) * chunk, end),
  };
}
