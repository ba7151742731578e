#include "planner/explain/difference.h"

#include "planner/explain/numbered_names.h"
#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

Plan compared_plan(const Pins& pins, int layers = 4) {
  return classic_plan(llama({.layers = layers}), job_on("h100:1x4", 8), pins);
}

std::vector<Change> changes_of(const Difference& difference, ChangeKind kind) {
  std::vector<Change> changes = difference.changes;
  std::erase_if(changes, [&](const Change& change) { return change.kind != kind; });
  return changes;
}

bool has_change(const Difference& difference, const Change& change) {
  return std::ranges::count(difference.changes, change) == 1;
}

TEST_CASE("a plan does not differ from itself") {
  const Plan plan = compared_plan({.tp = 2, .pp = 2});
  const Difference difference = difference_between(plan, plan);
  CHECK(difference.changes.empty());
  CHECK(difference.only_in_first + difference.only_in_second == 0);
}

TEST_CASE("ZeRO 1 changes every optimizer layout, and nothing else") {
  const Plan plain = compared_plan({});
  const Difference difference = difference_between(plain, compared_plan({.zero = 1}));
  int changed = 0;
  for (const Change& change : difference.changes) {
    CHECK(change.kind == ChangeKind::kOptimizerLayout);
    changed += static_cast<int>(change.count);
  }
  CHECK(changed == count(plain.stages[0].parameters));
  CHECK(has_change(difference, {ChangeKind::kOptimizerLayout,
                                "model.layers.{0..3}.mlp.up_proj.weight", 4, "_,_", "dp,_"}));
}

TEST_CASE("tensor parallelism shows as Megatron's layouts and all-reduces") {
  const Difference difference = difference_between(compared_plan({}), compared_plan({.tp = 4}));
  const std::string mlp = "model.layers.{0..3}.mlp.";
  CHECK(has_change(difference,
                   {ChangeKind::kStoredLayout, mlp + "down_proj.weight", 4, "_,_", "_,tp"}));
  CHECK(has_change(difference,
                   {ChangeKind::kOutputLayout, mlp + "down_proj", 4, "dp,_,_", "_,_,_/sum=tp"}));
  CHECK(has_change(difference, {ChangeKind::kBackwardCollectives, mlp + "gate_proj", 4, "none",
                                "all-reduce tp"}));
}

TEST_CASE("blocks that move or recompute are named by their range") {
  const Difference difference = difference_between(
      compared_plan({}), compared_plan({.pp = 2, .recompute = Recompute::kFull}));
  CHECK(has_change(difference, {ChangeKind::kStage, "model.layers.{2..3}", 2, "0", "1"}));
  CHECK(changes_of(difference, ChangeKind::kRecompute) ==
        std::vector<Change>{{ChangeKind::kRecompute, "model.layers.{0..3}", 4, "none", "full"}});
}

TEST_CASE("what only one graph has is counted") {
  const Plan deep = compared_plan({}, 6);
  const Plan shallow = compared_plan({});
  const auto things = [](const Plan& plan) {
    return count(plan.graph.operators) + count(plan.stages[0].parameters);
  };
  const Difference difference = difference_between(deep, shallow);
  CHECK(difference.only_in_first == things(deep) - things(shallow));
  CHECK(difference.only_in_second == 0);
  CHECK(difference_between(shallow, deep).only_in_second == difference.only_in_first);
}

TEST_CASE("one name stands for those that differ in their numbers") {
  const auto for_all = [](const std::vector<std::string_view>& names) {
    return name_for_all(names);
  };
  CHECK(for_all({"h.9.fc1"}) == "h.9.fc1");
  CHECK(for_all({"h.9.fc1", "h.10.fc1", "h.11.fc1"}) == "h.{9..11}.fc1");
  CHECK(for_all({"0", "2"}) == "*");
  CHECK(for_all({"h.0.fc1", "h.1.fc2"}) == "h.*.fc*");
  CHECK(for_all({"a99999999999999999999", "a1"}) == "a*");
  CHECK(without_numbers("h.12.fc1") == without_numbers("h.3.fc22"));
  CHECK(without_numbers("h.1") != without_numbers("h."));
}

}  // namespace
}  // namespace shardplan
