// The plan among the layouts that lost to it, by time and memory.

/** @type {Record<string, (degrees: Degrees) => string | number>} */
const DEGREE_COLUMNS = {
  dp: ({ dp }) => dp,
  tp: ({ tp, sequenceParallel }) => (sequenceParallel ? `${tp} sp` : tp),
  cp: ({ cp }) => cp,
  ep: ({ ep }) => ep,
  pp: ({ pp, virtualStages }) => (virtualStages > 1 ? `${pp} × ${virtualStages}` : pp),
  ZeRO: ({ zero, dp, shardDegree }) =>
    `${zero ?? "mixed"}${zero === 0 || shardDegree === dp ? "" : ` over ${shardDegree}`}`,
  Recompute: ({ recompute }) => recomputeWord(recompute),
  "Micro-batch": ({ microBatch }) => microBatch,
};

/**
 * The first entry is the plan. Degrees that are 1 throughout get no column.
 * @param {RunnerUp[]} entries
 */
function runnerRows(entries) {
  const [own] = entries;
  const columns = Object.entries(DEGREE_COLUMNS).filter(([, cell]) =>
    entries.some(({ degrees }) => cell(degrees) !== 1),
  );
  const rows = entries.map(({ degrees, classic, estimate }, place) => {
    const change = estimate.stepSeconds / own.estimate.stepSeconds - 1;
    return tableRow(
      element(place ? "span.muted" : "b.own", `${place || "Plan"}${classic ? "" : " *"}`),
      ...columns.map(([, cell]) => {
        const same = place > 0 && cell(degrees) === cell(own.degrees);
        return element(same ? "span.muted" : "b", String(cell(degrees)));
      }),
      secondsText(estimate.stepSeconds),
      element("span.muted", place ? `${change < 0 ? "−" : "+"}${percentText(Math.abs(change))}` : ""),
      element(
        estimate.fits ? "span" : "span.over",
        `${estimate.fits ? "" : "over: "}${bytesText(estimate.peakMemoryBytes)}`,
      ),
    );
  });
  return { headings: ["", ...columns.map(([name]) => name), "Step", "", "Memory"], rows };
}

/**
 * @param {Pen} pen
 * @param {{x: number, y: number}} point
 * @param {number} place
 * @param {boolean} fits
 * @param {boolean} pointed
 */
function paintRunner(pen, { x, y }, place, fits, pointed) {
  const color = themeColor(place === 0 ? "accent" : fits ? "muted" : "danger");
  const solid = pointed || place === 0;
  pen.beginPath();
  pen.arc(x, y, place === 0 ? 6 : 9, 0, 2 * Math.PI);
  pen.fillStyle = solid ? color : themeColor("card");
  pen.strokeStyle = color;
  pen.fill();
  pen.stroke();
  if (place > 0) paintText(pen, String(place), x, y + 1, "center", solid ? themeColor("card") : color);
}

/** @param {Explanation} explanation */
function showRunnersUp({ plan, runnersUp }) {
  byId("runners-up").hidden = runnersUp.length === 0;
  if (runnersUp.length === 0) return;
  const entries = [plan, ...runnersUp];
  const estimates = entries.map((entry) => entry.estimate);
  const { headings, rows } = runnerRows(entries);
  byId("runners-table").append(table(headings, rows));
  byId("not-classic").hidden = entries.every((entry) => entry.classic);

  const steps = estimates.map((estimate) => estimate.stepSeconds);
  const [fastest, slowest] = [Math.min(...steps), Math.max(...steps)];
  const margin = Math.max(0.08 * (slowest - fastest), 0.002 * fastest);
  const limit = plan.estimate.memoryLimitBytes;
  const ceiling = memoryCeiling(Math.max(...estimates.map((e) => e.peakMemoryBytes)), limit);
  /** @type {{x: number, y: number}[]} */
  let points = [];
  let pointed = -1;

  const chart = new Chart("runners-chart", () => 280, (pen, width, height) => {
    const time = new Scale([Math.max(fastest - margin, 0), slowest + margin], [56, width]);
    const memory = new Scale([0, ceiling], [height - 24, 16]);
    paintMemoryGrid(pen, time, memory);
    paintLimit(pen, time, memory, limit);
    points = estimates.map(({ stepSeconds, peakMemoryBytes }) => ({
      x: time.pixel(stepSeconds),
      y: memory.pixel(peakMemoryBytes),
    }));
    for (const place of [...indices(points.length).reverse(), pointed].filter((n) => n >= 0)) {
      paintRunner(pen, points[place], place, estimates[place].fits, place === pointed);
    }
  });

  /** @param {number} place */
  function point(place) {
    pointed = place;
    rows.forEach((row, index) => row.classList.toggle("pointed", index === place));
    chart.draw();
  }

  chart.onPointer((x, y) => point(indexOfBest(points, (at) => -Math.hypot(at.x - x, at.y - y))));
  rows.forEach((row, place) => row.addEventListener("pointerenter", () => point(place)));
  for (const area of [chart.canvas, byId("runners-table")]) {
    area.addEventListener("pointerleave", () => point(-1));
  }
  chart.draw();
}
