// Small inputs that the product accepts, for several targets to start from.
#pragma once

#include <string>
#include <vector>

#include "shardplan/v1/planning.pb.h"

namespace shardplan::fuzz {

// One of each family.
std::vector<std::string> small_configs();

// One for each way to call each kind of operator, and those in examples/.
std::vector<v1::Graph> small_graphs();

// Each has a symbolic batch, and no other open dimension.
std::vector<std::string> small_onnx_models();

// For the configs and graphs, on two to eight devices, with various pins.
std::vector<v1::PlanRequest> small_requests();

// As the CLI writes it.
std::string json_of(const google::protobuf::Message& message);

}  // namespace shardplan::fuzz
