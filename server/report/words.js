// Figures and names as text, in the command line's words.

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number} number */
function integerText(number) {
  return Math.round(number).toLocaleString("en-US");
}

/**
 * "1 node", "2,048 nodes".
 * @param {number} number
 * @param {string} one
 */
function counted(number, one, many = `${one}s`) {
  return `${integerText(number)} ${number === 1 ? one : many}`;
}

/** @param {number} seconds */
function secondsText(seconds) {
  if (seconds === 0) return "0";
  /** @type {[number, string]} */
  const [amount, unit] =
    seconds >= 1 ? [seconds, "s"] : seconds >= 1e-3 ? [seconds * 1e3, "ms"] : [seconds * 1e6, "µs"];
  return `${amount >= 99.95 ? integerText(amount) : amount.toPrecision(3)} ${unit}`;
}

/**
 * The power of 1,024 to write a size in.
 * @param {number} bytes
 */
function bytePower(bytes) {
  return clamp(Math.floor(Math.log2(bytes) / 10), 0, BYTE_UNITS.length - 1);
}

/** @param {number} bytes */
function bytesText(bytes) {
  const power = bytePower(bytes);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

/** @param {number} share */
function percentText(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} parameters */
function parametersText(parameters) {
  if (parameters >= 1e9) return `${(parameters / 1e9).toFixed(2)} B parameters`;
  if (parameters >= 1e6) return `${(parameters / 1e6).toFixed(1)} M parameters`;
  return counted(parameters, "parameter");
}

/**
 * "STEP_KIND_ALL_GATHER" is "all-gather".
 * @param {string} value
 */
function enumWord(value) {
  const word = value.replace(/^(STEP_KIND|PASS|RECOMPUTE|RUNTIME)_/, "");
  return word.toLowerCase().replaceAll("_", "-");
}

/**
 * The first few and the last: "0, 8, 16, …, 504".
 * @param {(number | string)[]} items
 */
function listText(items, most = 8) {
  return (items.length > most ? [...items.slice(0, most / 2), "…", items.at(-1)] : items).join(", ");
}

/**
 * "stage 2", "stages 2, 6".
 * @param {number[]} stages
 */
function stagesText(stages) {
  return `${stages.length === 1 ? "stage" : "stages"} ${listText(stages, 4)}`;
}

/** @param {string} recompute */
function recomputeWord(recompute) {
  return enumWord(recompute).replace("unspecified", "mixed");
}

/** @param {Degrees} degrees */
function degreeWords(degrees) {
  const { dp, tp, cp, ep, pp, virtualStages, zero, shardDegree } = degrees;
  const words = [`dp ${dp}`];
  for (const [name, degree] of Object.entries({ tp, cp, ep, pp, "virtual stages": virtualStages })) {
    if (degree > 1) words.push(`${name} ${degree}`);
  }
  if (degrees.sequenceParallel) words.push("sequence parallel");
  if (zero !== 0) {
    const over = shardDegree === dp ? "" : ` over ${shardDegree}`;
    words.push((zero === undefined ? "mixed ZeRO" : `ZeRO ${zero}`) + over);
  }
  const recompute = recomputeWord(degrees.recompute);
  if (recompute !== "none") words.push(`${recompute} recompute`);
  return [...words, `micro-batch ${degrees.microBatch}`];
}
