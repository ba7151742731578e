// What one device holds over the step, by kind, against the limit.

/** The fields of MemoryBreakdown, from the bottom of the chart up. */
const MEMORY_PARTS = [
  { field: "weights", label: "Weights", color: "blue" },
  { field: "optimizerState", label: "Optimizer state", color: "violet" },
  { field: "gradients", label: "Gradients", color: "sky" },
  { field: "activations", label: "Activations", color: "teal" },
  { field: "gatheredWeights", label: "Gathered weights", color: "coral" },
  { field: "logits", label: "Logits", color: "amber" },
  { field: "workspace", label: "Workspace", color: "slate" },
];

/** A limit more than so many times the peak is left off the chart, which it would flatten. */
const FARTHEST_LIMIT = 4;

/**
 * @param {Held} held
 * @param {number} parts  How many to add up, from the bottom.
 */
function heldBytes({ memory }, parts = MEMORY_PARTS.length) {
  return sum(MEMORY_PARTS.slice(0, parts).map(({ field }) => memory[field]));
}

/**
 * The highest memory that a chart shows.
 * @param {number} peak
 * @param {number} limit
 */
function memoryCeiling(peak, limit) {
  return 1.05 * Math.max(peak, limit > FARTHEST_LIMIT * peak ? 0 : limit, 1);
}

/**
 * @param {Pen} pen
 * @param {Held[]} moments
 * @param {Scale} time
 * @param {Scale} memory
 */
function paintMemoryAreas(pen, moments, time, memory) {
  // Each kind is painted down to the axis, over the kinds above it.
  for (let parts = MEMORY_PARTS.length; parts > 0; --parts) {
    const { field, color } = MEMORY_PARTS[parts - 1];
    if (moments.every((held) => held.memory[field] === 0)) continue;
    pen.beginPath();
    pen.moveTo(time.pixel(moments[0].seconds), memory.first);
    for (const held of moments) {
      pen.lineTo(time.pixel(held.seconds), memory.pixel(heldBytes(held, parts)));
    }
    pen.lineTo(time.pixel(moments[moments.length - 1].seconds), memory.first);
    pen.fillStyle = themeColor(color);
    pen.fill();
  }
}

/**
 * @param {Held[]} moments
 * @param {Held} shown
 * @param {boolean} isPeak
 */
function showMemoryLegend(moments, shown, isPeak) {
  /** @param {number} bytes */
  const amount = (bytes) => element("span.amount", bytesText(bytes));
  const when = `${isPeak ? "Peak, at" : "At"} ${secondsText(shown.seconds)}`;
  const parts = MEMORY_PARTS.filter(({ field }) => moments.some((held) => held.memory[field] > 0));
  byId("memory-parts").replaceChildren(
    element("li.total", when, amount(heldBytes(shown))),
    ...parts
      .reverse()
      .map(({ field, label, color }) => element("li", swatch(color), label, amount(shown.memory[field]))),
  );
}

/** @param {Explanation} explanation */
function showMemory({ plan, positions, timeline }) {
  byId("memory").hidden = !timeline;
  if (!timeline) return;
  const { peakMemoryBytes, memoryLimitBytes } = plan.estimate;
  /** @type {Held[]} */
  let moments = [];
  let shown = 0;
  /** @type {Scale} */
  let time;

  const chart = new Chart("memory-chart", () => 240, (pen, width, height) => {
    time = new Scale([0, timeline.seconds], [56, width]);
    const memory = new Scale([0, memoryCeiling(peakMemoryBytes, memoryLimitBytes)], [height - 24, 16]);
    paintMemoryGrid(pen, time, memory);
    paintMemoryAreas(pen, moments, time, memory);
    paintLimit(pen, time, memory, memoryLimitBytes);
    const x = Math.min(Math.round(time.pixel(moments[shown].seconds)), width - 1);
    const y = memory.pixel(heldBytes(moments[shown]));
    pen.fillStyle = themeColor("ink");
    pen.fillRect(x, y, 1, memory.first - y);
    pen.beginPath();
    pen.arc(x + 0.5, y, 3, 0, 2 * Math.PI);
    pen.fill();
  });

  const peak = () => indexOfBest(moments, (held) => heldBytes(held));
  /** @param {number} index */
  function show(index) {
    shown = clamp(index, 0, moments.length - 1);
    showMemoryLegend(moments, moments[shown], shown === peak());
    chart.draw();
  }

  chart.onPointer((x) => show(indexOfBest(moments, (held) => -Math.abs(time.pixel(held.seconds) - x))));
  chart.canvas.addEventListener("pointerleave", () => show(peak()));
  chart.onArrowKey((across) => show(shown + across));
  const labels = positions.map(
    ({ stages, peakMemoryBytes: bytes }) => `${stagesText(stages)} · ${bytesText(bytes)}`,
  );
  const fullest = indexOfBest(positions, (position) => position.peakMemoryBytes);
  fillMenu("positions", labels, fullest, (position) => {
    moments = timeline.tracks[position].held;
    show(peak());
  });
}
