// Reads the explanation and fills each section. The build joins this folder's scripts into one.

/** Fields whose text may be all digits. In any other, digits are one of proto3's 64-bit integers. */
const NAME_FIELDS = new Set(["fingerprint", "model", "name", "op", "tensor"]);

/** @returns {Explanation} */
function readExplanation() {
  return JSON.parse(byId("explanation").textContent ?? "", (field, value) =>
    typeof value === "string" && !NAME_FIELDS.has(field) && /^-?\d+$/.test(value)
      ? Number(value)
      : value,
  );
}

addEventListener("DOMContentLoaded", () => {
  const explanation = readExplanation();
  showHeadline(explanation);
  showTime(explanation.plan.estimate);
  const lightButton = showDevices(explanation);
  showTraffic(explanation.traffic, lightButton);
  showBlocks(explanation.blocks, lightButton);
  showMemory(explanation);
  showSchedule(explanation);
  showRunnersUp(explanation);
});
