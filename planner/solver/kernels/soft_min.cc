#include "planner/solver/kernels/soft_min.h"

#include <cstddef>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "planner/solver/kernels/soft_min.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardplan::solver::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kFloatLanes>;
using Bits = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

// As a float doubles, its bits grow by this much; those of 1 are 127 such steps.
constexpr int32_t kBitsPerDoubling = 1 << 23;
constexpr int32_t kBitsOfOne = 127 * kBitsPerDoubling;

// Converting a float to an integer is slow where it must saturate. Instead, a number added to 2^23
// lands in the float's low bits, and a shift moves it up to the exponent. That leaves an exponent
// so many steps to the doubling.
constexpr int kLowBitsShift = 8;
constexpr float kStepsPerDoubling = kBitsPerDoubling >> kLowBitsShift;
constexpr float kStepsOfOne = 0x1p23F + (127 * kStepsPerDoubling);

// Weights stop at 2^-40, where they change no sum and are still far from slow subnormal numbers.
constexpr float kStepsOfLeastWeight = kStepsOfOne - (40 * kStepsPerDoubling);

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE int lanes() { return static_cast<int>(hn::Lanes(Floats())); }

// `steepness` is kStepsPerDoubling over the temperature.
HWY_INLINE Vector weight_of(Vector excess, Vector steepness) {
  const Vector steps =
      hn::Max(hn::Sub(splat(kStepsOfOne), hn::Mul(excess, steepness)), splat(kStepsOfLeastWeight));
  return hn::BitCast(
      Floats(), hn::ShiftLeft<kLowBitsShift>(hn::BitCast(hn::RebindToUnsigned<Floats>(), steps)));
}

// How far a soft minimum lies below the plain one. `flatness` is the temperature over
// kBitsPerDoubling.
HWY_INLINE Vector softening(Vector weights, Vector flatness) {
  const auto bits = hn::Sub(hn::BitCast(Bits(), weights), hn::Set(Bits(), kBitsOfOne));
  return hn::Mul(hn::ConvertTo(Floats(), bits), flatness);
}

// A table with a number added to each row.
struct Shifted {
  const float* table;
  const float* shifts;
  size_t rows;
  size_t width;

  HWY_INLINE Vector at(size_t row, int column) const {
    return hn::Add(load(table + (row * width) + column), splat(shifts[row]));
  }
};

// The soft minima of one vector of columns.
HWY_INLINE Vector reduce_one(const Shifted& sums, int column, float steepness, float flatness) {
  Vector least = sums.at(0, column);
  for (size_t row = 1; row < sums.rows; ++row) least = hn::Min(least, sums.at(row, column));
  if (flatness == 0) return least;
  Vector weights = splat(0);
  for (size_t row = 0; row < sums.rows; ++row) {
    weights = hn::Add(weights, weight_of(hn::Sub(sums.at(row, column), least), splat(steepness)));
  }
  return hn::Sub(least, softening(weights, splat(flatness)));
}

// The same for two vectors at once, which keeps the processor busy while each waits on itself.
// Stores both and returns the lesser.
HWY_INLINE Vector reduce_two(const Shifted& sums, int column, float steepness, float flatness,
                             float* to) {
  const int next = column + lanes();
  Vector left = sums.at(0, column);
  Vector right = sums.at(0, next);
  for (size_t row = 1; row < sums.rows; ++row) {
    left = hn::Min(left, sums.at(row, column));
    right = hn::Min(right, sums.at(row, next));
  }
  if (flatness != 0) {
    Vector left_weights = splat(0);
    Vector right_weights = splat(0);
    for (size_t row = 0; row < sums.rows; ++row) {
      left_weights =
          hn::Add(left_weights, weight_of(hn::Sub(sums.at(row, column), left), splat(steepness)));
      right_weights =
          hn::Add(right_weights, weight_of(hn::Sub(sums.at(row, next), right), splat(steepness)));
    }
    left = hn::Sub(left, softening(left_weights, splat(flatness)));
    right = hn::Sub(right, softening(right_weights, splat(flatness)));
  }
  store(left, to + column);
  store(right, to + next);
  return hn::Min(left, right);
}

// Returns what it took off.
HWY_INLINE float send(const Shifted& sums, float steepness, float flatness, float* message) {
  const int width = static_cast<int>(sums.width);
  Vector least = splat(kBarred);
  int column = 0;
  for (; column + (2 * lanes()) <= width; column += 2 * lanes()) {
    least = hn::Min(least, reduce_two(sums, column, steepness, flatness, message));
  }
  if (column < width) {
    const Vector last = reduce_one(sums, column, steepness, flatness);
    store(last, message + column);
    least = hn::Min(least, last);
  }
  least = hn::MinOfLanes(Floats(), least);
  for (int at = 0; at < width; at += lanes())
    store(hn::Sub(load(message + at), least), message + at);
  return hn::GetLane(least);
}

// Returns what it took off.
HWY_INLINE float gather_belief(const Turn& turn, size_t width) {
  Vector least = splat(kBarred);
  for (size_t at = 0; at < width; at += lanes()) {
    Vector behind = load(turn.costs + at);
    for (int k = 0; k < turn.behind; ++k) {
      behind = hn::Add(behind, load(turn.from_behind + (k * width) + at));
    }
    Vector ahead = splat(0);
    for (size_t k = 0; k < turn.ahead.size(); ++k) {
      ahead = hn::Add(ahead, load(turn.from_ahead + (k * width) + at));
    }
    const Vector sum = hn::Add(behind, ahead);
    store(sum, turn.belief + at);
    least = hn::Min(least, sum);
  }
  least = hn::MinOfLanes(Floats(), least);
  for (size_t at = 0; at < width; at += lanes()) {
    store(hn::Mul(hn::Sub(load(turn.belief + at), least), splat(turn.share)), turn.belief + at);
  }
  return hn::GetLane(least);
}

double vector_take_turn(const Pass& pass, const Turn& turn) {
  const size_t width = padded(turn.options);
  const float flatness = pass.temperature / kBitsPerDoubling;
  const float steepness = flatness == 0 ? 0 : kStepsPerDoubling / pass.temperature;
  for (const Wire& wire : turn.ahead) hwy::Prefetch(pass.outboxes + wire.outbox);
  double taken_off = gather_belief(turn, width);
  for (size_t k = 0; k < turn.ahead.size(); ++k) {
    const Wire& wire = turn.ahead[k];
    if (pass.fixed[wire.neighbour] >= 0) continue;
    for (size_t at = 0; at < width; at += lanes()) {
      store(hn::Sub(load(turn.belief + at), load(turn.from_ahead + (k * width) + at)),
            pass.scratch + at);
    }
    const Shifted sums{pass.tables + wire.table, pass.scratch, static_cast<size_t>(turn.options),
                       static_cast<size_t>(wire.width)};
    taken_off += send(sums, steepness, flatness, pass.outboxes + wire.outbox);
  }
  return taken_off;
}

void vector_weigh(std::span<const float> beliefs, float temperature, float* weights) {
  const Vector steepness = splat(kStepsPerDoubling / temperature);
  for (size_t at = 0; at < beliefs.size(); at += lanes()) {
    store(weight_of(load(&beliefs[at]), steepness), weights + at);
  }
}

void vector_extrapolate(std::span<float> values, float momentum, float* last) {
  for (size_t at = 0; at < values.size(); at += lanes()) {
    const Vector value = load(&values[at]);
    store(hn::Add(value, hn::Mul(hn::Sub(value, load(last + at)), splat(momentum))), &values[at]);
    store(value, last + at);
  }
}

}  // namespace
}  // namespace shardplan::solver::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardplan::solver::kernels {

HWY_EXPORT(vector_take_turn);
HWY_EXPORT(vector_weigh);
HWY_EXPORT(vector_extrapolate);

double take_turn(const Pass& pass, const Turn& turn) {
  return HWY_DYNAMIC_DISPATCH(vector_take_turn)(pass, turn);
}

void weigh(std::span<const float> beliefs, float temperature, float* weights) {
  HWY_DYNAMIC_DISPATCH(vector_weigh)(beliefs, temperature, weights);
}

void extrapolate(std::span<float> values, float momentum, float* last) {
  HWY_DYNAMIC_DISPATCH(vector_extrapolate)(values, momentum, last);
}

}  // namespace shardplan::solver::kernels
#endif
