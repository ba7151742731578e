// The limits on a request's graph that can be checked before it is built.
#pragma once

#include <cstdint>
#include <string_view>

#include "shardplan/v1/graph.pb.h"

namespace shardplan {

constexpr int64_t kMaxTensors = 2'000'000;

// A plan repeats a name wherever its bearer is used.
constexpr int64_t kMaxNameBytes = 1024;

// Two bytes of a binary message can take a hundred once parsed. So this throws BadInput if one has
// more values than JSON may. A byte of a packed list counts as one; damage is left for the parser.
void check_value_count(std::string_view bytes, const google::protobuf::Descriptor& type);

// Throws BadInput for too many operators or tensors, or a name that is too long.
void check_graph_limits(const v1::Graph& graph);

}  // namespace shardplan
