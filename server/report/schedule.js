// The pipeline's schedule: a row for each position, and a box for each turn.

const ZOOMS = [1, 4, 16, 64, 256];
/** Zooming ends once a turn is about so many pixels wide, on a chart of a thousand. */
const READABLE_TURN = 12;

/** A device's stages take turns between the strong and the pale color of their pass. */
const PASS_COLORS = { forward: ["blue", "sky"], backward: ["teal", "mint"] };

/** @param {number} tracks */
function trackPitch(tracks) {
  return clamp(Math.floor(300 / tracks), 4, 30);
}

/**
 * The turns of the chosen turn's micro-batch are in ink.
 * @param {Pen} pen
 * @param {Track[]} tracks
 * @param {Scale} time
 * @param {Turn | undefined} chosen
 */
function paintTracks(pen, tracks, time, chosen) {
  const pitch = trackPitch(tracks.length);
  const tall = pitch - (pitch > 10 ? 3 : 1);
  const [forward, backward] = Object.values(PASS_COLORS).map((names) => names.map(themeColor));
  const [ink, onColor, waiting] = ["ink", "on-color", "coral"].map(themeColor);
  /** @type {(y: number, begin: number, end: number, color: string) => {x: number, wide: number}} */
  const paintBox = (y, begin, end, color) => {
    const x = time.pixel(Math.max(begin, time.least));
    const wide = time.pixel(Math.min(end, time.most)) - x;
    pen.fillStyle = color;
    if (wide > 0) pen.fillRect(x, y, wide > 4 ? wide - 1 : wide, tall);
    return { x, wide };
  };
  tracks.forEach((track, position) => {
    const y = position * pitch;
    paintBox(y, time.least, time.most, themeColor("well"));
    paintBox(y, track.optimizerBeginSeconds, track.optimizerEndSeconds, themeColor("violet"));
    for (const turn of track.turns) {
      paintBox(y, turn.beginSeconds - turn.leadSeconds, turn.beginSeconds, waiting);
      paintBox(y, turn.endSeconds, turn.endSeconds + turn.trailSeconds, waiting);
      const pale = Math.floor(turn.stage / tracks.length) % 2;
      const isChosen = turn.microBatchIndex === chosen?.microBatchIndex;
      const color = isChosen ? ink : (turn.inPass === "PASS_FORWARD" ? forward : backward)[pale];
      const { x, wide } = paintBox(y, turn.beginSeconds, turn.endSeconds, color);
      const label = String(turn.microBatchIndex);
      if (tall < 12 || wide < 7 * label.length + 3) continue;
      const over = pale && !isChosen ? ink : onColor;
      paintText(pen, label, x + wide / 2 - 0.5, y + tall / 2 + 1, "center", over);
    }
    if (position % Math.ceil(14 / pitch) === 0) {
      paintText(pen, `pp ${position}`, time.first - 8, y + tall / 2 + 1, "right");
    }
  });
  paintTimeAxis(pen, time, tracks.length * pitch);
}

/** @param {Turn} turn */
function turnText({ stage, microBatchIndex, inPass, beginSeconds, endSeconds }) {
  const took = `${secondsText(endSeconds - beginSeconds)} from ${secondsText(beginSeconds)}`;
  return `Micro-batch ${microBatchIndex}, ${enumWord(inPass)} in stage ${stage}: ${took}.`;
}

/**
 * @param {Track} track
 * @param {number} seconds
 */
function nearestTurn({ turns }, seconds) {
  return turns[
    indexOfBest(turns, (turn) => Math.min(seconds - turn.beginSeconds, turn.endSeconds - seconds))
  ];
}

/**
 * @param {Timeline} timeline
 * @param {(zoom: number) => void} choose
 */
function showZooms({ tracks }, choose) {
  const needed = (tracks[0].turns.length * READABLE_TURN) / 1000;
  const zooms = ZOOMS.filter((zoom) => zoom < 4 * needed);
  if (zooms.length < 2) return;
  const buttons = zooms.map((zoom) => {
    const button = element("button", `${zoom}×`);
    button.addEventListener("click", () => {
      markPressed(buttons, button);
      choose(zoom);
    });
    return button;
  });
  markPressed(buttons, buttons[0]);
  byId("zooms").append(...buttons);
}

/** @param {Explanation} explanation */
function showSchedule({ plan, timeline }) {
  byId("schedule").hidden = !timeline;
  if (!timeline) return;
  const { tracks, seconds, skippedMicroBatches } = timeline;
  const pitch = trackPitch(tracks.length);
  const pan = /** @type {HTMLInputElement} */ (byId("pan"));
  const hint =
    `${counted(plan.microBatches, "micro-batch", "micro-batches")} through ` +
    `${counted(tracks.length * plan.degrees.virtualStages, "stage")}. ` +
    "Point at a turn to follow its micro-batch.";
  let span = seconds;
  /** @type {Turn | undefined} */
  let chosen;
  /** @type {Scale} */
  let time;

  const chart = new Chart("schedule-chart", () => tracks.length * pitch + 28, (pen, width) => {
    const begin = pan.valueAsNumber * (seconds - span);
    time = new Scale([begin, begin + span], [56, width]);
    paintTracks(pen, tracks, time, chosen);
  });

  /** @param {Turn | undefined} turn */
  function show(turn) {
    chosen = turn;
    pan.hidden = span === seconds;
    if (turn && (turn.endSeconds < time.least || turn.beginSeconds > time.most)) {
      pan.valueAsNumber = (turn.beginSeconds - span / 2) / (seconds - span);
    }
    byId("turn").textContent = turn ? turnText(turn) : hint;
    chart.draw();
  }

  /** @param {number} position */
  const trackAt = (position) => tracks[clamp(position, 0, tracks.length - 1)];
  chart.onPointer((x, y) => {
    const turn = nearestTurn(trackAt(Math.floor(y / pitch)), time.value(x));
    if (turn !== chosen && turn.endSeconds >= time.least && turn.beginSeconds <= time.most) show(turn);
  });
  chart.canvas.addEventListener("pointerleave", () => show(undefined));
  chart.onArrowKey((across, down) => {
    if (!chosen) return show(nearestTurn(tracks[0], time.least));
    const track = trackAt((chosen.stage % tracks.length) + down);
    if (down) return show(nearestTurn(track, (chosen.beginSeconds + chosen.endSeconds) / 2));
    return show(track.turns[track.turns.indexOf(chosen) + across] ?? chosen);
  });
  pan.addEventListener("input", () => show(undefined));
  showZooms(timeline, (zoom) => {
    span = seconds / zoom;
    show(undefined);
  });

  const passes = { Forward: "blue", Backward: "teal", "Parameter traffic": "coral", Optimizer: "violet" };
  byId("passes").append(
    ...Object.entries(passes).map(([label, color]) => element("li", swatch(color), label)),
  );
  byId("skipped").hidden = skippedMicroBatches === 0;
  byId("skipped").append(
    `The turns of ${integerText(skippedMicroBatches)} micro-batches in the middle are not drawn.`,
  );
  show(undefined);
}
