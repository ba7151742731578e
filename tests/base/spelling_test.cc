#include "base/spelling.h"

#include <string>

#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("Adding, dropping, replacing and swapping letters are one edit each") {
  CHECK(edit_distance("shape", "shape") == 0);
  CHECK(edit_distance(GENERATE("shapes", "shap", "shope", "shpae", "hsape"), "shape") == 1);
  CHECK(edit_distance("", "shape") == 5);
  CHECK(edit_distance("kitten", "sitting") == 3);
}

TEST_CASE("A near miss is a slip, and not another word") {
  CHECK(is_near_miss("memroy", "memory"));
  CHECK(is_near_miss("Between-Node", "between_nodes"));
  CHECK(is_near_miss("devicesPerNode", "devices_per_node"));
  CHECK(is_near_miss("bandwit", "bandwidth"));
  CHECK_FALSE(is_near_miss("notes", "cores"));
  CHECK_FALSE(is_near_miss("note", "name"));
  CHECK_FALSE(is_near_miss(std::string(1'000'000, 'a'), "a"));
}

}  // namespace
}  // namespace shardplan
