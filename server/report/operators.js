// One block's operators, with the layouts that they read and write and the collectives around them.

const OPERATORS_AT_A_TIME = 200;

/**
 * "layers.0.mlp.up" within "layers.0" is "mlp.up".
 * @param {string} name
 * @param {string} owner
 */
function nameWithin(name, owner) {
  return name.startsWith(`${owner}.`) ? name.slice(owner.length + 1) : name;
}

/**
 * @param {ExplainedTensor} tensor
 * @param {string} label
 * @param {LightButton} lightButton
 */
function tensorChip(tensor, label, lightButton) {
  const chip = lightButton({ tensor }, element("code", tensor.layout || "scalar"));
  if (label) chip.prepend(element("span", label));
  chip.title = `${tensor.name} [${tensor.shape.join(", ")}]`;
  return chip;
}

/**
 * A parameter that is stored otherwise than it is used gets a second chip.
 * @param {ExplainedTensor} tensor
 * @param {ExplainedBlock} block
 * @param {LightButton} lightButton
 */
function inputChips(tensor, block, lightButton) {
  const { name, kind, layout, stored = layout } = tensor;
  const label = kind === "parameter" ? name.split(".").at(-1) ?? name : nameWithin(name, block.name);
  const used = tensorChip(tensor, label, lightButton);
  if (stored === layout) return [used];
  return [used, tensorChip({ ...tensor, layout: stored }, "stored", lightButton)];
}

/**
 * @param {ExplainedCollective} collective
 * @param {LightButton} lightButton
 */
function collectiveLine(collective, lightButton) {
  const { step, inPass, recomputed, cause, overlaps, count, seconds } = collective;
  const { kind, axes, bytes } = step;
  const chip = lightButton({ axes }, enumWord(kind), element("code", axes.join(".")));
  const times = `${integerText(count)} × ${secondsText(seconds)}`;
  const pass = recomputed ? "recompute" : enumWord(inPass).replace("step", "once a step");
  const figures = [pass, bytesText(bytes), times + (overlaps ? ", beside compute" : "")];
  return element(
    overlaps ? "div.collective.overlaps" : "div.collective",
    element("div.flow", chip, figures.join(" · ")),
    element("p", cause),
  );
}

/**
 * @param {ExplainedOperator} operator
 * @param {ExplainedBlock} block
 * @param {LightButton} lightButton
 */
function operatorRow(operator, block, lightButton) {
  const { name, kind, inputs, outputs, forwardSeconds, backwardSeconds } = operator;
  const title = element(
    "div.operator",
    element("b", nameWithin(name, block.name)),
    element("span", kind),
    element("span", `${secondsText(forwardSeconds)} + ${secondsText(backwardSeconds)}`),
  );
  const flow = element(
    "div.flow",
    ...inputs.flatMap((tensor) => inputChips(tensor, block, lightButton)),
    element("span.muted", "→"),
    ...outputs.map((tensor) => tensorChip(tensor, "", lightButton)),
  );
  return element("li", title, flow);
}

/**
 * Makes the block's rows as they are asked for.
 * @param {ExplainedBlock} block
 * @param {LightButton} lightButton
 */
function* blockRows(block, lightButton) {
  /** @type {Map<string, ExplainedCollective[]>} */
  const byOperator = new Map();
  for (const collective of block.collectives) {
    byOperator.set(collective.op, [...(byOperator.get(collective.op) ?? []), collective]);
  }
  for (const operator of block.operators) {
    const row = operatorRow(operator, block, lightButton);
    const collectives = byOperator.get(operator.name) ?? [];
    row.append(...collectives.map((collective) => collectiveLine(collective, lightButton)));
    yield row;
  }
}

/** @param {Generator<HTMLElement>} rows */
function appendRows(rows) {
  for (let shown = 0; shown < OPERATORS_AT_A_TIME; ++shown) {
    const row = rows.next();
    if (row.done) return;
    byId("operators").append(row.value);
  }
  const more = element("li", element("button.chip", "Show more"));
  more.addEventListener("click", () => {
    appendRows(rows);
    more.nextElementSibling?.querySelector("button")?.focus();
    more.remove();
  });
  byId("operators").append(more);
}

/**
 * Starts with the block that takes most of the step.
 * @param {ExplainedBlock[]} blocks
 * @param {LightButton} lightButton
 */
function showBlocks(blocks, lightButton) {
  const labels = blocks.map(({ name, repeats }) => (repeats > 1 ? `${name} × ${repeats}` : name));
  const heaviest = indexOfBest(
    blocks,
    ({ repeats, operators }) => repeats * sum(operators.map((op) => op.forwardSeconds)),
  );
  fillMenu("blocks", labels, heaviest, (index) => {
    const block = blocks[index];
    byId("operators").replaceChildren();
    byId("operators").parentElement?.scrollTo(0, 0);
    /** @type {LightButton} */
    const inItsStages = (subject, ...contents) =>
      lightButton({ ...subject, stages: block.stages }, ...contents);
    appendRows(blockRows(block, inItsStages));
  });
}
