// What the shards of a dimension must exchange before a window can slide over them.
#pragma once

#include <cstdint>
#include <vector>

#include "base/window.h"
#include "device_matrix/shards.h"

namespace shardplan {

// A dimension that is cut alike before and after a windowed operator. No cut is local.
struct WindowedSplit {
  Window window;
  int64_t input_length = 1;
  int64_t output_length = 1;
  Cuts cuts;
  bool operator==(const WindowedSplit&) const = default;
};

// Inputs that pass between two shards.
struct HaloTransfer {
  int64_t position = 0;  // the other shard's
  Range range;
  bool operator==(const HaloTransfer&) const = default;
};

// One shard's part. It drops what it holds and does not need, joins what it receives, pads, and
// runs the operator with no padding of its own. A long halo reaches past the nearest neighbour.
struct Halo {
  Range held;    // inputs
  Range needed;  // inputs, without padding; empty if it has no output
  Range output;
  int64_t pad_left = 0;
  int64_t pad_right = 0;
  std::vector<HaloTransfer> receives;  // by rising position
  std::vector<HaloTransfer> sends;
  bool operator==(const Halo&) const = default;
};

// Enough for the largest device matrix to exchange with both neighbours.
constexpr int64_t kMaxHaloTransfers = 2 * kMaxDevices;

// For each shard, by its position along the dimension. Throws BadInput past the limit.
std::vector<Halo> halos_of(const WindowedSplit& split);

// A device's position along a dimension with these cuts.
int64_t shard_position(const Cuts& cuts, const Coordinates& device);

// How many inputs a shard receives from, and sends to, lower and higher positions.
struct HaloLengths {
  int64_t left = 0;
  int64_t right = 0;
  int64_t send_left = 0;
  int64_t send_right = 0;
};
HaloLengths halo_lengths(const Halo& halo, int64_t position);

// The most inputs that any shard receives or sends; 0 if no data moves.
int64_t longest_halo(const WindowedSplit& split);

}  // namespace shardplan
