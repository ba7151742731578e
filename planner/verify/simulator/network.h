// The simulated devices, and the only ways in which data passes between them.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/verify/simulator/kernels/array.h"

namespace shardplan::numeric {

// An array for each worker: a device in one micro-batch. Those of the first micro-batch come first,
// by position, and what exists once a step has no others. A shard does not know its layout, so a
// step that misreads it gives wrong numbers.
using Shards = std::vector<Array>;

// Every method throws BadInput for what cannot run. The plan must outlive it.
class Network {
 public:
  explicit Network(const Plan& plan);

  int devices() const { return count(coordinates_); }
  const Coordinates& coordinates(int worker) const { return coordinates_[worker % devices()]; }
  int64_t collectives() const { return collectives_; }

  // By device.
  std::vector<Region> regions(const Shape& shape, const Layout& layout) const;

  // `shape` is the whole tensor's, in one micro-batch.
  Shards run(const std::vector<Step>& steps, const Shape& shape, Shards shards);
  Shards all_reduce(AxisSet axes, Reduction reduction, Shards shards);

  // Each shard becomes what its windows read, padding included.
  Shards exchange_halos(const HaloExchange& exchange, double padding, const Shards& shards);

  // The gradient of exchange_halos.
  Shards return_halos(const HaloExchange& exchange, const Shards& gradients);

  // Each device adds up its own.
  Shards sum_over_micro_batches(Shards shards) const;

 private:
  using Members = std::vector<int>;

  Shards run(const Step& step, const Shape& shape, Shards shards);
  Shards permute(const Step& step, const std::vector<Region>& from, const std::vector<Region>& to,
                 const Shards& shards);
  std::vector<Members> groups_for_collective(AxisSet axes, int workers);
  std::vector<Members> halo_neighbours(const HaloExchange& exchange, int workers);
  void expect_axes(AxisSet axes) const;
  void expect_cuts(const Cuts& cuts) const;

  const DeviceMatrix& matrix_;
  std::vector<Coordinates> coordinates_;
  std::map<AxisSet, std::vector<Members>> groups_;  // the plan's, as positions
  int64_t collectives_ = 0;
};

}  // namespace shardplan::numeric
