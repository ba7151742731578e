// What the devices can be lit by, and what that means for each of them.

/**
 * The groups along some axes, or the shards of a tensor; in some stages, or in all.
 * @typedef {({axes: string[]} | {tensor: ExplainedTensor}) & {stages?: number[]}} Subject
 */

/** @typedef {[string, Content]} Fact */

/**
 * @typedef {object} Lighting
 * @property {Content[]} caption
 * @property {Coloring} coloring
 * @property {(rank: number) => number[]} litWith  The devices that go with this one.
 * @property {(rank: number) => Fact[]} factsOf
 */

/**
 * @param {Mesh} mesh
 * @param {Subject} subject
 */
function lightingOf(mesh, subject) {
  const positions = new Set(subject.stages?.map((stage) => stage % mesh.sizes[PIPELINE_AXIS]));
  /** @param {number} rank */
  const runsIt = (rank) => !subject.stages || positions.has(mesh.coordinate(rank, PIPELINE_AXIS));
  return "axes" in subject
    ? groupLighting(mesh, subject.axes, runsIt)
    : shardLighting(mesh, subject.tensor, runsIt);
}

/**
 * Devices with the same coordinates on `axes` share a class.
 * @param {Mesh} mesh
 * @param {number[]} axes
 * @param {(rank: number) => boolean} takesPart
 * @returns {Coloring}
 */
function coloringBy(mesh, axes, takesPart) {
  const classes = mesh.positions.map((_, rank) =>
    takesPart(rank) ? mesh.indexOn(rank, axes) : ABSENT,
  );
  return { classes, count: mesh.sizeOf(axes) };
}

/**
 * @param {Mesh} mesh
 * @param {number[]} ranks
 */
function membersText(mesh, ranks) {
  const nodes = new Set(ranks.map((rank) => mesh.nodeOf(rank))).size;
  return `${listText(ranks)} (${counted(ranks.length, "device")} on ${counted(nodes, "node")})`;
}

/**
 * @param {Mesh} mesh
 * @param {string[]} names
 * @param {(rank: number) => boolean} runsIt
 * @returns {Lighting}
 */
function groupLighting(mesh, names, runsIt) {
  const axes = mesh.axesNamed(names);
  const takesPart = axes.includes(PIPELINE_AXIS) ? () => true : runsIt;
  const coloring = coloringBy(mesh, mesh.axesBut(axes), takesPart);
  const size = mesh.sizeOf(axes);
  const groups = coloring.classes.filter((own) => own !== ABSENT).length / size;
  /** @param {number} rank */
  const litWith = (rank) => (takesPart(rank) ? mesh.groupOf(rank, axes) : []);
  return {
    caption: [
      element("b", names.length ? `Along ${names.join(".")}: ` : ""),
      `${counted(groups, "group")} of ${counted(size, "device")}. `,
      "Point at a device to light its group, or click to keep it.",
    ],
    coloring,
    litWith,
    factsOf: (rank) => [
      ["Group", takesPart(rank) ? membersText(mesh, litWith(rank)) : "none in this block"],
    ],
  };
}

/**
 * @param {Mesh} mesh
 * @param {ExplainedTensor} tensor
 * @param {(rank: number) => boolean} runsIt
 * @returns {Lighting}
 */
function shardLighting(mesh, tensor, runsIt) {
  const { dims, pending } = mesh.parseLayout(tensor.layout);
  const split = dims.flatMap((cuts) => cuts.map((cut) => cut.axis)).filter((axis) => axis !== LOCAL);
  // Another position along the pipeline runs other blocks, so it holds no copy.
  const copying = mesh.axesBut([PIPELINE_AXIS, ...split]);
  /** @param {number} rank */
  const held = (rank) => dims.map((cuts, dim) => mesh.heldPieces(rank, tensor.shape[dim], cuts));

  /** @type {boolean[]} */
  const filledShards = [];
  /** @param {number} rank */
  const holdsAny = (rank) =>
    runsIt(rank) &&
    (filledShards[mesh.indexOn(rank, split)] ??= held(rank).every(
      ({ pieces }) => pieces[0].end > pieces[0].begin,
    ));
  /** @param {number} rank */
  const litWith = (rank) => (holdsAny(rank) ? mesh.groupOf(rank, copying) : []);

  const terms = mesh.sizeOf(pending);
  const along = pending.map((axis) => mesh.names[axis]).join(".");
  /** @type {(rank: number) => Fact[]} */
  const termFacts = (rank) =>
    terms > 1 ? [["Sum", `term ${mesh.indexOn(rank, pending) + 1} of ${terms}, along ${along}`]] : [];

  return {
    caption: [
      element("b", tensor.name),
      ` ${tensor.dtype} [${tensor.shape.join(", ")}] as `,
      element("code", tensor.layout || "a scalar"),
      `: ${split.length ? counted(mesh.sizeOf(split), "shard") : "whole"}`,
      terms > 1 ? ", with a sum pending." : ".",
      " The lit devices hold the same slice.",
    ],
    coloring: coloringBy(mesh, split, holdsAny),
    litWith,
    factsOf(rank) {
      if (!holdsAny(rank)) return [["Slice", runsIt(rank) ? "empty" : "none: it runs other blocks"]];
      const extents = held(rank).map((own, dim) => extent(own, tensor.shape[dim]));
      return [
        ["Group", membersText(mesh, litWith(rank))],
        ["Slice", extents.length ? element("div", ...extents) : "the scalar"],
        ...termFacts(rank),
      ];
    },
  };
}

/**
 * What a device holds of one dimension, as a small bar and as text.
 * @param {{pieces: Piece[], count: number}} held
 * @param {number} length
 */
function extent({ pieces, count }, length) {
  const listed = 4;
  const marks = pieces.map(({ begin, end }) => {
    const mark = element("i");
    mark.style.left = `min(${(100 * begin) / length}%, 100% - 2px)`;
    mark.style.width = `${(100 * (end - begin)) / length}%`;
    return mark;
  });
  const ranges = pieces.slice(0, listed).map(({ begin, end }) => `${begin}:${end}`);
  const more = count > listed ? ` and ${integerText(count - listed)} more pieces` : "";
  const text = element("span", ranges.join(", ") + more, element("span.muted", ` of ${length}`));
  return element("div.extent", element("div", ...marks), text);
}
