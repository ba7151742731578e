// Strategy files as pins. Their axes have no names, so this finds a mesh of ours that has them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "planner/export/mindspore/runs.h"
#include "planner/export/mindspore/strategy_file.h"
#include "planner/plan/plan.h"

namespace shardplan {

struct WantedParameter {
  DimRuns read;              // by its operators
  DimRuns held;              // once the optimizer has sharded it
  bool counts_only = false;  // it is known from a strategy, which does not say on which devices
  std::vector<int64_t> stages;
};

// What the files ask of one graph.
struct WantedSplits {
  int64_t stage_devices = 0;  // 0 until a layout tells
  std::map<TensorId, WantedParameter> parameters;
  std::vector<std::pair<TensorId, NodeStrategy>> nodes;  // with their first parameters
};

// Adds a file, and warns of its items that match nothing. Throws BadInput, naming the item, for one
// that is wrong, that no layout of ours can honour or that contradicts an earlier one.
void add_strategy_file(WantedSplits& wanted, const StrategyFile& file, const Graph& graph,
                       std::vector<std::string>& warnings);

// After the last file: settles the size of a stage, and splits the parameters that have no layout
// as their operators' strategies do. Throws BadInput if the files do not suit the devices or `pp`.
void settle_wanted(WantedSplits& wanted, const Graph& graph, int64_t devices,
                   std::optional<int64_t> pp);

// What the user has pinned besides.
struct GivenDegrees {
  std::optional<int64_t> dp;
  std::optional<int64_t> tp;
  std::optional<int64_t> shard_degree;
  int64_t cp = 1;
  std::optional<int> zero;
  int64_t global_batch = 1;
};

struct FilePins {
  int64_t dp = 1;
  int64_t tp = 1;
  std::optional<int64_t> shard_degree;
  bool tp_outermost = false;
  std::optional<int> zero;
  std::vector<std::pair<std::string, std::string>> layouts;  // globs, and their layouts
  std::vector<std::pair<std::string, std::string>> outputs;  // likewise, of operators
};

// Throws BadInput if no mesh has the splits, or none with the given degrees.
FilePins pins_for(const WantedSplits& wanted, const Graph& graph, const GivenDegrees& given);

// Warnings that name all in which the plan is not as the files ask.
std::vector<std::string> differences_from(const WantedSplits& wanted, const Plan& plan);

}  // namespace shardplan
