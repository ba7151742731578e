// A request, checked and analysed once for every mesh that will be tried.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/model.h"
#include "planner/rules/batching.h"
#include "planner/search/pins.h"
#include "planner/search/target_limits.h"

namespace shardplan {

struct Subject {
  Job job;  // with its global batch filled in
  Pins pins;
  TargetLimits limits;
  Graph whole;
  std::vector<TensorId> stand_ins;
  Model model;                 // with the graph's own batch
  std::vector<int> pin_marks;  // by the model's tensors: 0, or 1 + the index of its layout pin
  Batching batching;
  int64_t longest_sequence = 1;  // that some operator can cut
  int64_t experts = 1;           // the most ranks among which every block's experts divide
  bool classic_only = false;     // the runtime or the target runs no other layouts
  bool classic_tp = false;       // that or the pins hold tp to its classic use
  bool any_mesh = false;         // also short contexts, and stages that straddle nodes
  std::vector<std::string> warnings;
};

// Throws BadInput.
Subject subject_of(const Graph& graph, const Job& job, const Pins& pins,
                   const std::stop_token& stop = {});

}  // namespace shardplan
