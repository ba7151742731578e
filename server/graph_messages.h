// A graph as a message, and back.
#pragma once

#include <cstdint>
#include <string>

#include "planner/graph/graph.h"
#include "shardplan/v1/graph.pb.h"

namespace shardplan {

// Of graph files and of saved plans.
constexpr int kFormatVersion = 1;

// Throws BadInput unless this program reads that version.
void check_format_version(int64_t version);

// Throws BadInput for one that is given twice, or has no value.
Attributes read_attributes(const google::protobuf::RepeatedPtrField<v1::Attribute>& messages);

// "activation", "input", "parameter" or "constant"
std::string tensor_kind_name(TensorKind kind);

// Spells out every default, so that from_message gives the same graph.
v1::Graph to_message(const Graph& graph);

// Throws BadInput, naming the tensor or operator at fault.
Graph from_message(const v1::Graph& message);

}  // namespace shardplan
