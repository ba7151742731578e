// Where a plan's predicted time and memory go. It is read from the ledger that made the estimate.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/explain/collective_list.h"
#include "planner/plan/ledger.h"

namespace shardplan {

// The "pace" of a step is set by the position whose time is the estimate's.
struct CountedCollective {
  Collective collective;
  int64_t count = 0;       // in a step, over all repeats, micro-batches and stages
  int64_t pace_count = 0;  // those that the pace setter pays for
  // What they add to the step. Buckets share their exposed time in proportion to their own.
  double exposed_seconds = 0;
  double hidden_seconds = 0;
};

// The pace setter's collectives along one set of axes, but for the recomputed ones.
struct AxisTraffic {
  AxisSet axes;
  bool between_nodes = false;
  double activation_seconds = 0;
  double parameter_seconds = 0;
  double hidden_seconds = 0;
  int64_t bytes = 0;
};

struct PositionCost {
  std::vector<int> stages;
  int64_t blocks = 0;
  int64_t recomputed_blocks = 0;
  TimeBreakdown time;  // it adds up to the step
  MemoryBreakdown memory;
};

// All repeats of one segment of the folded graph.
struct ExplainedBlock {
  std::string name;
  std::vector<int> stages;
  std::vector<CountedCollective> collectives;  // by operator
};

struct Breakdown {
  Ledger ledger;
  std::vector<PassSeconds> kernels;  // by operator of the folded graph, on one micro-batch
  std::vector<PositionCost> positions;
  std::vector<ExplainedBlock> blocks;  // by segment
  std::vector<AxisTraffic> traffic;    // most exposed first
};

// `decisions` are the plan's.
Breakdown breakdown_of(const Plan& plan, const Decisions& decisions,
                       const std::stop_token& stop = {});

}  // namespace shardplan
