// Resharding between two device matrices over the same devices, and through a reshape.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "device_matrix/reshard.h"

namespace shardplan {

struct ShardedTensor {
  DeviceMatrix matrix;
  Shape shape;
  Layout layout;
};

enum class LegKind : uint8_t {
  kStep,
  kReshape,  // local: the same elements in the same order
  // These two come last, and end on the target's own matrix and device list.
  kHandOver,  // a permute: each shard goes to the device at its position in the target's list
  kFetch,     // each device takes its new shard from its group, which holds every element once;
              // all but the first term of a pending sum are zeros
};

// `step.kind` is kSlice for a reshape. For a fetch it is kAllToAll, or kSlice if no group is
// needed.
struct Leg {
  LegKind kind = LegKind::kStep;
  Step step;
  Shape from_shape;
  Shape to_shape;

  bool ends_on_target() const { return kind == LegKind::kHandOver || kind == LegKind::kFetch; }
};

struct Redistribution {
  DeviceMatrix matrix;  // of the legs: the source's devices, along axes that may be finer
  std::vector<Leg> legs;
  double cost = 0;
  int64_t peak_elements = 0;
};

using PriceOnMatrix = std::function<CollectivePrice(const DeviceMatrix& matrix)>;

// No shard on the way is larger than the source's or the target's. It is plan_reshard's route on
// common axes and a common shape where there is such a route, and otherwise a fetch.
// Each layout must apply to its shape. Throws BadInput unless both ends have the same devices and
// equally many elements.
Redistribution plan_redistribution(const ShardedTensor& from, const ShardedTensor& to,
                                   int element_bytes, const PriceOnMatrix& price);

}  // namespace shardplan
