// The top of the page: the job, its figures and warnings, and where the step's time goes.

/** The fields of TimeBreakdown that add up to the step. */
const TIME_PARTS = [
  { field: "compute", label: "Compute", color: "blue" },
  { field: "recompute", label: "Recompute", color: "sky" },
  { field: "activationTraffic", label: "Activation traffic", color: "amber" },
  { field: "parameterTraffic", label: "Parameter traffic", color: "coral" },
  { field: "bubble", label: "Pipeline bubble", color: "slate" },
  { field: "optimizer", label: "Optimizer", color: "violet" },
];

/** @param {PlanSummary} plan */
function jobText({ parameterCount, cluster, job, sequenceLength }) {
  const tokens = sequenceLength > 0 ? ` of ${counted(sequenceLength, "token")}` : "";
  return [
    parametersText(parameterCount),
    `${counted(cluster.nodes, "node")} of ${cluster.devicesPerNode} × ${cluster.device.name}`,
    counted(job.globalBatch, "sample") + tokens,
    `${enumWord(job.runtime)} runtime`,
  ].join(" · ");
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} remark
 */
function keyFigure(label, value, remark, alarming = false) {
  const body = element(alarming ? "dd.over" : "dd", element("b", value), remark);
  return element("div", element("dt", label), body);
}

/** @param {Explanation} explanation */
function showHeadline({ plan, warnings }) {
  const { stepSeconds, mfu, peakMemoryBytes, memoryLimitBytes, fits } = plan.estimate;
  const model = plan.model || "Unnamed model";
  document.title = `${model} · shardplan`;
  byId("model").append(model);
  byId("job").append(jobText(plan));
  byId("degrees").append(...degreeWords(plan.degrees).map((word) => element("li", word)));
  byId("fingerprint").append(plan.fingerprint);

  const rate = (plan.job.globalBatch * (plan.sequenceLength || 1)) / stepSeconds;
  const rateText = rate.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const unit = plan.sequenceLength > 0 ? "tokens" : "samples";
  const limit = `${fits ? "of" : "over"} the ${bytesText(memoryLimitBytes)} limit`;
  byId("figures").append(
    keyFigure("Predicted step", secondsText(stepSeconds), `${rateText} ${unit}/s`),
    keyFigure("Predicted MFU", percentText(mfu), "of peak FLOPs"),
    keyFigure("Predicted memory", bytesText(peakMemoryBytes), limit, !fits),
  );

  byId("warnings").hidden = warnings.length === 0;
  for (const warning of warnings) {
    byId("warnings").append(element("p", element("b", "Warning: "), warning));
  }
}

/** @param {Estimate} estimate */
function showTime({ time, stepSeconds }) {
  for (const { field, label, color } of TIME_PARTS.filter((part) => time[part.field] > 0)) {
    const share = time[field] / stepSeconds;
    const piece = swatch(color);
    piece.style.flex = `${100 * share} 0 1px`;
    byId("time-bar").append(piece);
    const amount = element("span.amount", secondsText(time[field]));
    byId("time-parts").append(
      element("li", swatch(color), label, amount, element("span.share", percentText(share))),
    );
  }
}

/**
 * @param {AxisTraffic[]} traffic
 * @param {LightButton} lightButton
 */
function showTraffic(traffic, lightButton) {
  const rows = traffic.map(({ axes, betweenNodes, bytes, ...seconds }) =>
    tableRow(
      lightButton({ axes }, element("code", axes.join("."))),
      betweenNodes ? "across nodes" : "inside a node",
      bytesText(bytes),
      secondsText(seconds.activationSeconds + seconds.parameterSeconds),
      secondsText(seconds.hiddenSeconds),
    ),
  );
  byId("traffic-table").append(
    rows.length > 0
      ? table(["Along", "Runs", "Size", "Exposed", "Hidden"], rows)
      : element("p.muted", "The step has no collectives."),
  );
}
