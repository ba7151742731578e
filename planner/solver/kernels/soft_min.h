// The inner loops of message passing. Each lane does the same operations in the same order, none of
// them fused, and only minima cross lanes; so every instruction set gives the same bits.
//
// A soft minimum at temperature T is -T log2(sum of 2^(-x / T)). Both functions are taken as linear
// between powers of two, which is how a float's bits already spell them.
#pragma once

#include <cstdint>
#include <span>

namespace shardplan::solver::kernels {

// Every row of floats is padded to a whole number of these.
constexpr int kFloatLanes = 8;

constexpr int padded(int size) { return (size + kFloatLanes - 1) / kFloatLanes * kFloatLanes; }

// The cost of an option that may not be chosen, and of padding.
constexpr float kBarred = 1e30F;

// A link as one end sends along it.
struct Wire {
  int neighbour = 0;
  int width = 0;   // the neighbour's options, padded
  int table = 0;   // where it begins: a row of `width` for each own option
  int outbox = 0;  // where the neighbour keeps the message
};

// What the variables of one pass share.
struct Pass {
  const float* tables = nullptr;
  float* outboxes = nullptr;
  const int* fixed = nullptr;  // by variable: negative if it still listens
  float* scratch = nullptr;    // for the most options, padded
  float temperature = 0;       // zero gives the plain minimum
};

// One variable's turn in a pass.
struct Turn {
  int options = 0;
  const float* costs = nullptr;
  const float* from_behind = nullptr;  // a message from each neighbour that has had its turn
  int behind = 0;
  const float* from_ahead = nullptr;  // a message along each of `ahead`
  std::span<const Wire> ahead;
  float share = 0;
  float* belief = nullptr;
};

// The belief becomes `share` of the costs plus all messages, least entry zero. Each neighbour ahead
// is sent, for each of its options, the soft minimum of belief less its own message plus the table,
// least entry zero too. Returns all that was taken off to make those zeros.
double take_turn(const Pass& pass, const Turn& turn);

// Sets each weight to 2^(-belief / temperature). Beliefs are not negative; sizes are padded.
void weigh(std::span<const float> beliefs, float temperature, float* weights);

// Moves each value on by `momentum` times its distance from `last`, which takes the old value.
void extrapolate(std::span<float> values, float momentum, float* last);

}  // namespace shardplan::solver::kernels
