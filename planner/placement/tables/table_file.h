// The CSV of tables that docs/place.md describes.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "planner/placement/tables/problem.h"

namespace shardplan::tables {

struct TableFile {
  std::vector<Table> tables;
  std::vector<std::string> warnings;
};

// `element_bytes` is for tables that give no precision. Throws BadInput with a bad row's line.
TableFile read_table_file(std::string_view text, int element_bytes = 4,
                          const std::stop_token& stop = {});

}  // namespace shardplan::tables
