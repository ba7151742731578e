// What a MindSpore strategy file holds, whichever way it is encoded. The server has the protobuf.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"

namespace shardplan {

using IntegerLists = std::vector<std::vector<int64_t>>;

struct NodeStrategy {
  std::string name;     // "MatMul_up.weight": the primitive, and its first parameter
  int64_t stage = 0;    // a position along the pipeline axis
  IntegerLists counts;  // for each dimension of each input
  bool operator==(const NodeStrategy&) const = default;
};

struct ParameterSlicing {
  std::string name;                    // "1-up.weight" in a file that has several stages
  std::vector<int64_t> device_matrix;  // of one stage
  // For each dimension its axes, major first and counted from the right; -1 splits nothing.
  IntegerLists tensor_map;
  std::optional<Shape> shape;         // only JSON has it
  std::vector<int64_t> manual_split;  // each shard's rows
  int64_t field = 0;
  // The slice's dimension 0 is divided again among so many of its holders: 0 for none, -1 for all.
  int64_t shard_size = 0;
  int64_t shard_step = 0;  // the mean distance between two holders
  bool operator==(const ParameterSlicing&) const = default;
};

struct StrategyFile {
  std::vector<NodeStrategy> nodes;
  std::vector<ParameterSlicing> parameters;
  std::vector<std::string> unread;  // the items of an operator strategy file's other sections
  bool operator==(const StrategyFile&) const = default;
};

// "MatMul" of "MatMul_up.weight", or of the scoped "Default/net-Net/up-Dense/MatMul-op0".
std::string_view primitive_of_node(std::string_view node);

// Whether no dimension has several axes.
bool has_flat_map(const ParameterSlicing& parameter);

// Throws NoSolution for a map that is not flat.
std::string strategy_json(const StrategyFile& file);

// Throws BadInput, naming the place.
StrategyFile parse_strategy_json(std::string_view text, std::vector<std::string>& warnings,
                                 const std::stop_token& stop = {});

}  // namespace shardplan
