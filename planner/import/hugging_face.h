// A Hugging Face config.json as a graph.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "planner/graph/graph.h"

namespace shardplan {

struct ImportedModel {
  Graph graph;
  std::vector<std::string> warnings;
};

// The causal language model that `json` describes, with its loss, under Hugging Face's parameter
// names, in bfloat16. The batch has two samples; planning resizes it. `sequence_length` 0 means the
// config's maximum. Throws BadInput naming the field and the cause.
ImportedModel import_hugging_face(std::string_view json, int64_t sequence_length);

}  // namespace shardplan
