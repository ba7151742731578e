// The collectives that the ledger adds up, one by one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/explain/decisions.h"
#include "planner/plan/pricer.h"

namespace shardplan {

// The part of a TimeBreakdown that pays.
enum class Account : uint8_t {
  kActivations,
  kRecompute,
  kBuckets,  // parameter traffic, as far as compute does not hide it
  kTies,     // parameter traffic, all of it
};

// Tensors and operators are the folded graph's.
struct Collective {
  std::vector<TensorId> tensors;
  OperatorId op = 0;
  Pass pass = Pass::kForward;  // kStep for all that run once a step
  Step step;                   // with the layouts of the first tensor; none inside an operator
  std::string cause;
  double seconds = 0;
  bool between_nodes = false;
  Account account = Account::kActivations;
  std::optional<BucketPhase> phase;
  bool operator==(const Collective&) const = default;
};

// Of a segment's first repeat or of a later one. What only a fully recomputed block runs is there
// too, on that account.
std::vector<Collective> block_collectives(Pricer& pricer, const Decisions& decisions, int segment,
                                          bool later);

// Those that settle an output of the graph.
std::vector<Collective> result_collectives(Pricer& pricer, const Decisions& decisions,
                                           TensorId output);

}  // namespace shardplan
