// What the canvases share: sharp drawing at any width, the theme's colors, axes and input.

/** @typedef {CanvasRenderingContext2D} Pen */

/** @type {Record<string, [number, number]>} */
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {string} name  A property of colors.css. */
function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** A canvas that paints itself again when its width or the theme changes. */
class Chart {
  /**
   * @param {string} id
   * @param {(width: number) => number} heightAt
   * @param {(pen: Pen, width: number, height: number) => void} paint  In CSS pixels.
   */
  constructor(id, heightAt, paint) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.heightAt = heightAt;
    this.paint = paint;
    addEventListener("resize", () => this.draw());
    addEventListener("load", () => this.draw()); // by then, a scroll bar may have taken some width
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  draw() {
    const { canvas } = this;
    const width = canvas.clientWidth;
    const height = this.heightAt(width);
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = /** @type {Pen} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.paint(pen, width, height);
  }

  /** @param {(x: number, y: number, pressed: boolean) => void} handle */
  onPointer(handle) {
    /** @param {PointerEvent} event */
    const listen = (event) => handle(event.offsetX, event.offsetY, event.type === "pointerdown");
    this.canvas.addEventListener("pointermove", listen);
    this.canvas.addEventListener("pointerdown", listen);
  }

  /** @param {(across: number, down: number) => void} handle */
  onArrowKey(handle) {
    this.canvas.addEventListener("keydown", (event) => {
      if (!(event.key in ARROW_KEYS) || event.altKey || event.metaKey) return;
      event.preventDefault();
      handle(...ARROW_KEYS[event.key]);
    });
  }
}

/** Maps the values from `least` to `most` onto the pixels from `first` to `last`. */
class Scale {
  /**
   * @param {[number, number]} values
   * @param {[number, number]} pixels
   */
  constructor([least, most], [first, last]) {
    this.least = least;
    this.most = most;
    this.first = first;
    this.last = last;
    this.slope = (last - first) / (most - least);
  }

  /** @param {number} value */
  pixel(value) {
    return this.first + (value - this.least) * this.slope;
  }

  /** @param {number} pixel */
  value(pixel) {
    return this.least + (pixel - this.first) / this.slope;
  }

  /**
   * Round multiples of a unit, at least `apart` pixels apart.
   * @param {"seconds" | "bytes"} kind
   * @param {number} apart
   */
  ticks(kind, apart) {
    const power = bytePower(this.most);
    /** @type {[number, string]} */
    const [unit, name] =
      kind === "bytes" ? [1024 ** power, BYTE_UNITS[power]] : this.most >= 1 ? [1, "s"] : [1e-3, "ms"];
    const rough = apart / Math.abs(this.slope) / unit;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
    const first = Math.ceil(this.least / unit / step);
    return indices(Math.floor(this.most / unit / step) - first + 1).map((index) => {
      const amount = Number(((first + index) * step).toPrecision(10));
      return { at: Math.round(this.pixel(amount * unit)), label: amount ? `${amount} ${name}` : "0" };
    });
  }
}

/**
 * @param {Pen} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {CanvasTextAlign} align
 */
function paintText(pen, text, x, y, align, color = themeColor("muted")) {
  pen.fillStyle = color;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

/**
 * @param {Pen} pen
 * @param {Scale} time
 * @param {number} y
 */
function paintTimeAxis(pen, time, y) {
  for (const { at, label } of time.ticks("seconds", 70)) {
    pen.fillStyle = themeColor("slate");
    pen.fillRect(at, y, 1, 4);
    paintText(pen, label, at, y + 14, at > time.last - 20 ? "right" : "center");
  }
}

/**
 * @param {Pen} pen
 * @param {Scale} time
 * @param {Scale} memory
 */
function paintMemoryGrid(pen, time, memory) {
  for (const { at, label } of memory.ticks("bytes", 32)) {
    pen.fillStyle = themeColor("line");
    pen.fillRect(time.first, at, time.last - time.first, 1);
    paintText(pen, label, time.first - 8, at, "right");
  }
  paintTimeAxis(pen, time, memory.first);
}

/**
 * @param {Pen} pen
 * @param {Scale} time
 * @param {Scale} memory
 * @param {number} limit
 */
function paintLimit(pen, time, memory, limit) {
  const label = `Limit ${bytesText(limit)}`;
  const color = themeColor("danger");
  if (limit > memory.most) {
    paintText(pen, `${label} ↑`, time.last, memory.last - 9, "right", color);
    return;
  }
  const y = Math.round(memory.pixel(limit));
  pen.fillStyle = color;
  for (let x = time.first; x < time.last - 4; x += 8) pen.fillRect(x, y, 5, 1);
  paintText(pen, label, time.last, y - 9, "right", color);
}
