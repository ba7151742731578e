// The devices section: which subject is lit, which device is chosen, and what is said of it.

/** @typedef {(subject: Subject, ...contents: Content[]) => HTMLElement} LightButton */

/**
 * Each axis, and each role that spans several.
 * @param {Mesh} mesh
 * @param {PlanSummary} plan
 */
function axisChoices(mesh, { roles }) {
  const names = mesh.axesBut([]).map((axis) => mesh.names[axis]);
  const spanning = roles
    .map(({ name, axes }) => ({ name, axes: axes.filter((axis) => names.includes(axis)) }))
    .filter(({ axes }) => axes.length > 1)
    .map(({ name, axes }) => ({ name: names.includes(name) ? axes.join(".") : name, axes }));
  return [...spanning, ...names.map((name) => ({ name, axes: [name] }))];
}

/**
 * @param {Mesh} mesh
 * @param {Explanation} explanation
 * @param {number} rank
 * @returns {Fact[]}
 */
function placeFacts(mesh, { positions }, rank) {
  const { stages } = positions[mesh.coordinate(rank, PIPELINE_AXIS)];
  const coordinates = mesh.axesBut([]).map((axis) => `${mesh.names[axis]}=${mesh.coordinate(rank, axis)}`);
  const place = [`node ${mesh.nodeOf(rank)}`, stagesText(stages), coordinates.join(" ")];
  return [["Place", place.filter(Boolean).join(" · ")]];
}

/**
 * @param {string} id
 * @param {DeviceGrid} grid
 * @param {number} rank
 */
function placeCursor(id, grid, rank) {
  const { x, y } = grid.corner(rank);
  const size = `${Math.max(grid.cell, 8)}px`;
  const [left, top] = [`${x + grid.cell / 2}px`, `${y + grid.cell / 2}px`];
  Object.assign(byId(id).style, { left, top, width: size, height: size });
}

/**
 * Returns the maker of buttons that light a subject here.
 * @param {Explanation} explanation
 * @returns {LightButton}
 */
function showDevices(explanation) {
  const mesh = new Mesh(explanation.plan);
  const rankField = /** @type {HTMLInputElement} */ (byId("rank"));
  rankField.max = String(mesh.ranks.length - 1);
  let grid = DeviceGrid.fitting(mesh, 0);
  /** @type {Lighting} */
  let lighting;
  // The shown device follows the pointer, and goes back to the kept one when that leaves.
  let kept = 0;
  let shown = 0;

  const chart = new Chart(
    "device-map",
    (width) => (grid = DeviceGrid.fitting(mesh, width)).height,
    (pen) => {
      paintDevices(pen, grid, lighting.coloring, lighting.litWith(shown));
      placeCursor("device-cursor", grid, shown);
      byId("close-up").hidden = grid.pitch >= LABELED_PITCH;
      closeUp.draw();
    },
  );
  // Where the map is too fine for numbers, the shown device's node is drawn again, larger.
  let nodeGrid = grid;
  const closeUp = new Chart(
    "node-map",
    (width) => (nodeGrid = DeviceGrid.fitting(mesh, width, mesh.nodeOf(shown), 1)).height,
    (pen) => {
      const inNode = lighting.litWith(shown).filter((rank) => mesh.nodeOf(rank) === mesh.nodeOf(shown));
      paintDevices(pen, nodeGrid, lighting.coloring, inNode);
      placeCursor("node-cursor", nodeGrid, shown);
    },
  );

  /** @param {number} rank */
  function show(rank) {
    shown = rank;
    if (rankField.valueAsNumber !== rank) rankField.valueAsNumber = rank;
    const facts = [...placeFacts(mesh, explanation, rank), ...lighting.factsOf(rank)];
    byId("device-facts").replaceChildren(
      ...facts.flatMap(([label, value]) => [element("dt", label), element("dd", value)]),
    );
    chart.draw();
  }

  /** @param {number} rank */
  function keep(rank) {
    kept = clamp(Math.trunc(rank), 0, mesh.ranks.length - 1);
    show(kept);
  }

  /** @param {Subject} subject */
  function light(subject) {
    lighting = lightingOf(mesh, subject);
    byId("lit").replaceChildren(...lighting.caption);
    const { classes } = lighting.coloring;
    keep(classes[kept] === ABSENT ? classes.findIndex((own) => own !== ABSENT) : kept);
  }

  /** @type {LightButton} */
  function lightButton(subject, ...contents) {
    const button = element("button.chip.lights", ...contents);
    button.setAttribute("aria-pressed", "false");
    button.addEventListener("click", () => {
      markPressed(document.querySelectorAll(".lights"), button);
      light(subject);
      if (button.parentElement?.id !== "axes") byId("devices").scrollIntoView({ block: "nearest" });
    });
    return button;
  }

  chart.onPointer((x, y, pressed) => {
    const rank = grid.rankAt(x, y) ?? kept;
    if (pressed) kept = rank;
    if (rank !== shown) show(rank);
  });
  closeUp.onPointer((x, y, pressed) => pressed && keep(nodeGrid.rankAt(x, y) ?? kept));
  chart.canvas.addEventListener("pointerleave", () => show(kept));
  chart.onArrowKey((across, down) => keep(down ? grid.rankBelow(shown, down) : shown + across));
  rankField.addEventListener("input", () => rankField.value && keep(rankField.valueAsNumber));

  const choices = axisChoices(mesh, explanation.plan);
  const buttons = choices.map(({ name, axes }) => lightButton({ axes }, name));
  for (const button of buttons) button.classList.remove("chip");
  byId("axes").append(...buttons);
  markPressed(buttons, buttons[buttons.length - 1]);
  light({ axes: choices.at(-1)?.axes ?? [] });
  return lightButton;
}
