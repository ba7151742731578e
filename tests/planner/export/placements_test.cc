// The export for DTensor. tests/clients/python/torch/test_placements.py gives it to PyTorch.
#include <nlohmann/json.hpp>

#include "tests/planner/export/exported.h"

namespace shardplan {
namespace {

constexpr const char* kHeadWeight = "lm_head.weight";

nlohmann::json placements_of(const Plan& plan) {
  return nlohmann::json::parse(exported_text(plan, Target::kTorch));
}

// The head is [96, 32], and is used whole.
Plan with_head_stored_as(const std::string& layout, int vocabulary = 96) {
  Plan plan =
      small_plan({.dp = 2, .cp = 2}, {.model = fmt::format(R"("vocab_size": {})", vocabulary)});
  stored_parameter(plan, kHeadWeight).stored = parse_layout(layout, plan.device_matrix);
  return plan;
}

nlohmann::json head_entry(const Plan& plan) {
  return placements_of(plan)["stages"][0]["parameters"][kHeadWeight];
}

TEST_CASE("Placements come by stage, with the mesh") {
  const nlohmann::json all =
      placements_of(small_plan({.dp = 2, .tp = 2, .pp = 2, .virtual_stages = 2, .zero = 1}));
  CHECK(all["format_version"] == 1);
  CHECK(all["mesh"].dump() ==
        R"({"names":["pp","dp","tp"],"ranks":[0,1,2,3,4,5,6,7],"shape":[2,2,2]})");
  REQUIRE(all["stages"].size() == 4);
  CHECK(all["stages"][2]["position"] == 0);
  CHECK(!all["stages"][2]["parameters"].contains(kHeadWeight));
  CHECK(all["stages"][3]["parameters"][kHeadWeight] == nlohmann::json::parse(R"({
    "shape": [96000, 32],
    "stored": [["Replicate"], ["Shard", 0]],
    "used": [{"placements": [["Replicate"], ["Shard", 0]], "regather": false, "by": ["lm_head"]}],
    "gradient": [["Partial"], ["Shard", 0]],
    "optimizer": [["_StridedShard", 0, 2], ["Shard", 0]]})"));
}

TEST_CASE("A fused dimension's parts become a dimension of a view") {
  const nlohmann::json entry = head_entry(with_head_stored_as("3.cp.dp,_"));
  CHECK(entry["view"].dump() == "[3,32,32]");
  CHECK(entry["stored"].dump() == R"([["_StridedShard",1,2],["Shard",1],["Replicate"]])");
}

TEST_CASE("Layouts that DTensor deals out otherwise are refused") {
  CHECK(head_entry(with_head_stored_as("dp.cp,_", 97))["stored"].dump() ==
        R"([["Shard",0],["Shard",0],["Replicate"]])");
  expect_part(export_refusal(with_head_stored_as("cp.dp,_", 97), Target::kTorch),
              R"(only evenly, but "lm_head.weight" has [97, 32] in the layout cp.dp,_)");
  expect_part(export_refusal(with_head_stored_as("dp.3.cp,_"), Target::kTorch), "split each again");
  Plan plan = with_head_stored_as("3.dp,_");
  stored_parameter(plan, kHeadWeight).optimizer = parse_layout("dp,_", plan.device_matrix);
  expect_part(export_refusal(plan, Target::kTorch), "in the same parts");
}

TEST_CASE("A parameter's name stays text") {
  Plan plan = small_plan({});
  const std::string name = "a\"}\\\n\x1b[0m\xc3\xa9";
  plan.graph.tensors[stored_parameter(plan, kHeadWeight).tensor].name = name;
  CHECK(placements_of(plan)["stages"][0]["parameters"].contains(name));
  CHECK(exported_text(plan, Target::kTorch).find('\x1b') == std::string::npos);
}

TEST_CASE("Only a target with a file for each stage takes a stage") {
  CHECK_THROWS_AS(export_plan(small_plan({}), Target::kTorch, {.stage = 0}), BadInput);
}

}  // namespace
}  // namespace shardplan
