// Every choice of layouts within one setting, with its additive costs, ready for the solver.
//
// There is a node for each operator, then each use site, then each tensor that no operator writes.
// A reshard is priced on the edge from a tensor's origin to its use, so like readers share it; the
// edges from a use to its readers only make them agree.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "planner/plan/pricer.h"
#include "planner/search/candidates.h"
#include "planner/search/storage_options.h"

namespace shardplan {

// Seconds per step, over all repeats and micro-batches.
struct Price {
  double foreground = 0;
  double again = 0;       // added by full recomputation
  double background = 0;  // traffic that compute can hide

  // The parts of these that twice as many micro-batches, of half the size, would pay twice.
  double foreground_overhead = 0;
  double background_overhead = 0;
};

constexpr Price kImpossible = {.foreground = std::numeric_limits<double>::infinity()};

// Bytes held as backward begins. They guide the solver and err low; the ledger has the last word.
using Usage = ByRecompute<int64_t>;

struct SpaceNode {
  std::vector<Price> prices;
  std::vector<Usage> usages;
  int segment = 0;         // its memory is held from here on
  bool per_sample = true;  // its memory shrinks with the micro-batch
  bool in_layers = false;  // and a pipeline holds it for several micro-batches
};

struct SpaceEdge {
  int from = 0;
  int to = 0;
  std::vector<Price> prices;  // row major
};

struct Space {
  Candidates candidates;
  std::vector<std::vector<Delivery>> deliveries;    // by use site
  std::vector<TensorId> stored;                     // the tensors that have a storage node
  std::vector<std::vector<StorageOption>> storage;  // for each of those
  std::vector<SpaceNode> nodes;
  std::vector<SpaceEdge> edges;
  int segments = 0;
  int64_t entries = 0;      // the prices of all nodes and edges
  double most_seconds = 0;  // no point of the space takes more,
  double most_bytes = 0;    // or holds more

  int use_node(int site) const { return count(candidates.by_operator) + site; }
  int storage_node(int index) const { return use_node(count(deliveries)) + index; }
};

Space build_space(Pricer& pricer, const PinnedLayouts& pinned, bool classic_tp,
                  const TargetLimits& limits);

// `picks` has one option for each node.
Choices choices_at(const Space& space, const Model& model, const std::vector<int>& picks);

}  // namespace shardplan
