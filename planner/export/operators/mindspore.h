// The adapter: all that is MindSpore's own about an operator. That is its name, its attributes and
// the order of its device matrix; everything else follows from its rule. See docs/mindspore.md.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/export/operators/single_operator.h"

namespace shardplan {

struct OperatorQuery {
  std::string name;  // MindSpore's, or one of our kinds
  std::vector<Shape> shapes;
  Attributes attributes;
  DType dtype = DType::kFloat32;  // of the inputs that are not indices
};

// Throws BadInput for an unknown name, or for shapes or attributes that do not suit it.
SingleOperator single_operator(const OperatorQuery& query);

// MatMul with [[2,2],[2,1]] on 16 devices gets the axes m=2, k=2, n=1 and a repeat of 4.
// Throws as factor_counts does.
Arrangement arrange(const SingleOperator& single, const SplitCounts& strategy, int64_t devices);

// The strategies that arrange takes although their inputs disagree on a factor.
std::vector<SplitCounts> exceptional_strategies(const SingleOperator& single, int64_t devices);

}  // namespace shardplan
