// The outputs that operators' counts imply.
#pragma once

#include <map>
#include <string>

#include "planner/export/mindspore/pinning.h"

namespace shardplan {

// Layouts in the words dp, tp and kv, by output. `kv` is the part of tp over key-value heads. An
// operator is left out unless dp splits its batch and each other count is one of those.
std::map<TensorId, std::string> output_layouts(const WantedSplits& wanted, const Graph& graph,
                                               int64_t dp, int64_t tp, int64_t kv);

}  // namespace shardplan
