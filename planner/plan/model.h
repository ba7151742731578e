// A folded graph with all that planning needs to know about it before any mesh is chosen.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "planner/graph/fold.h"
#include "planner/rules/rule.h"
#include "planner/rules/structure.h"

namespace shardplan {

struct Reader {
  OperatorId op = 0;
  int input = 0;
};

// A tensor and a class of like readers in one segment, such as the q, k and v projections. They get
// it in one layout, so they share one reshard, one gradient reduction and one saved copy.
struct UseSite {
  TensorId tensor = 0;
  std::optional<TensorId> carried;  // what takes its place in every repeat but the first
  int segment = 0;
  std::vector<Reader> readers;
  bool needs_gradient = false;
  bool saved = false;  // for backward or for recomputation
  bool keeps = false;  // and is the first to save that memory, views of it included
};

struct Model {
  FoldedGraph folded;
  std::vector<Rule> rules;  // by operator
  Structure structure;
  std::vector<OperatorId> producers;         // by tensor
  std::vector<int> segment_of;               // by operator
  std::vector<UseSite> uses;                 // in the order of their first readers
  std::vector<std::vector<int>> use_of;      // by operator, then input
  std::vector<int> first_segment;            // by tensor: where it is first read, or 0
  std::vector<bool> is_carried;              // by tensor: the next repeat reads it
  std::vector<bool> is_output;               // by tensor
  std::vector<std::vector<int>> departures;  // by segment: later segments' uses of what it writes,
  // and its own carried ones
  int layers_begin = 0;  // the segments that may be recomputed
  int layers_end = 0;

  const Graph& graph() const { return folded.graph; }
  const Tensor& tensor(TensorId id) const { return folded.graph.tensors[id]; }
  int operator_count() const { return count(folded.graph.operators); }
  int tensor_count() const { return count(folded.graph.tensors); }
  int repeats_of(OperatorId op) const { return folded.segments[segment_of[op]].repeats; }
};

// Operators whose outputs have different `marks` (one per tensor, or none) are not like readers.
Model model_of(FoldedGraph folded, std::span<const int> marks = {},
               const std::stop_token& stop = {});

// The segments that may be recomputed: all from the first repeated one to the last, which leaves
// out the embedding and the head; or every one, if none repeats.
bool is_recomputable(const Model& model, int segment);

// Whether tensors and their sums stay within the limits on size with this many samples.
bool within_size_limits(const Model& model, int64_t samples);

// The batch must not be fixed, unless `samples` is its length already.
Model sized_for(Model model, int64_t samples);

}  // namespace shardplan
