// Reading a message from JSON, strictly.
#pragma once

#include <google/protobuf/message.h>

#include "base/json.h"

namespace shardplan {

// Reads proto3 JSON into an empty message that has no maps, bytes or unsigned fields.
// Protobuf's own parser turns [[1, 2], [3]] into 1, 2, 3, skips a null in a list, and takes a
// scalar for a list, "NaN" and unknown enum numbers. This throws BadInput, naming the place.
void read_message(const JsonField& json, google::protobuf::Message& message,
                  const std::stop_token& stop = {});

// An object of attributes as a list of Attribute messages in JSON: {"epsilon": 1e-5} becomes
// [{"name": "epsilon", "real": 1e-5}]. Throws BadInput for a value of any other type.
nlohmann::json typed_attributes(const nlohmann::json& plain);

}  // namespace shardplan
