// The files in examples/, for tests.
#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace shardplan {

inline std::string example_text(const std::string& name) {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(SHARDPLAN_EXAMPLES "/" + name);
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace shardplan
