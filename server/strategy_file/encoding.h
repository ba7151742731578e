// MindSpore's strategy files as bytes.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "planner/export/mindspore/strategy_file.h"

namespace shardplan {

constexpr size_t kMaxStrategyFileBytes = size_t{16} << 20;

std::string strategy_protobuf(const StrategyFile& file);

// Protobuf or JSON, told apart by content. Throws BadInput.
StrategyFile parse_strategy_file(const std::string& content, std::vector<std::string>& warnings,
                                 const std::stop_token& stop = {});

}  // namespace shardplan
