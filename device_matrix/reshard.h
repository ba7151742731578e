// The steps that take a tensor from one layout to another.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "device_matrix/layout.h"

namespace shardplan {

enum class StepKind : uint8_t {
  kSlice,  // local: keep a part
  kMask,   // local: make a pending sum of copies, by zeroing all but the first
  kAllGather,
  kReduceScatter,
  kAllReduce,
  kAllToAll,
  kPermute,  // each device receives one whole shard from another
};

constexpr bool is_collective(StepKind kind) {
  return kind != StepKind::kSlice && kind != StepKind::kMask;
}

// Data moves only within the groups along `axes`; the two layouts say which piece goes where.
struct Step {
  StepKind kind = StepKind::kSlice;
  AxisSet axes;
  Layout from;
  Layout to;
  int64_t bytes = 0;  // of the largest shard, before or after
  bool operator==(const Step&) const = default;
};

struct Route {
  std::vector<Step> steps;
  double cost = 0;
  int64_t peak_elements = 0;  // the largest shard on the way, both ends included
};

// What a collective costs, in any unit. It must be positive, and not fall as `bytes` grows.
using CollectivePrice = std::function<double(StepKind kind, AxisSet axes, int64_t bytes)>;

// The share of `bytes` that each of `devices` sends in a ring.
double sent_share(StepKind kind, int64_t devices);

// Bytes sent per device, and a little for each call: the price when the links are unknown.
CollectivePrice price_by_volume(const DeviceMatrix& matrix);

// The cheapest route among those with the least peak. Both layouts must apply to the shape.
// On x=4,y=2, `y,_,x` reaches `_,x.y,_` in two all-to-alls, and no shard grows.
Route plan_reshard(const Shape& shape, int element_bytes, const Layout& from, const Layout& to,
                   const CollectivePrice& price);

// plan_reshard with a memory. Routes stay valid as long as it does; the route between equal layouts
// is empty, peak included. Not thread-safe.
class Resharder {
 public:
  explicit Resharder(CollectivePrice price) : price_(std::move(price)) {}

  const Route& route(const Shape& shape, int element_bytes, const Layout& from, const Layout& to);

 private:
  struct Known {
    Shape shape;
    int element_bytes = 0;
    Route route;  // never empty, so its steps hold both layouts
  };

  CollectivePrice price_;
  Route stay_;
  std::unordered_multimap<size_t, Known> known_;
};

}  // namespace shardplan
