// Small arithmetic.

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** @param {number[]} values */
function product(values) {
  return values.reduce((total, value) => total * value, 1);
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/**
 * 0, 1, ... count - 1.
 * @param {number} count
 */
function indices(count) {
  return Array.from({ length: count }, (_, index) => index);
}

/**
 * The index of the first item with the highest score.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} score
 */
function indexOfBest(items, score) {
  const scores = items.map(score);
  return scores.reduce((best, value, index) => (value > scores[best] ? index : best), 0);
}
