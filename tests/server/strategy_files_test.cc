#include <map>

#include "base/errors.h"
#include "planner/export/mindspore/runs.h"
#include "server/exporting.h"
#include "server/plan_messages.h"
#include "server/planning.h"
#include "server/strategy_file/encoding.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::Plan plan_small_llama(const std::string& fields, const std::vector<std::string>& files = {}) {
  auto request = message_from<v1::PlanRequest>(
      "cluster { preset: 'h100:1x8' } job { global_batch: 16 } model { sequence_length: 16 }" +
      fields);
  request.mutable_model()->mutable_file()->set_content(
      R"({"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 64, "vocab_size": 256,
          "intermediate_size": 128, "num_attention_heads": 8, "num_key_value_heads": 2})");
  for (const std::string& file : files) request.add_strategy_files()->set_content(file);
  return answer_plan(request, {}, {});
}

std::string strategy_bytes(const v1::Plan& plan, const std::string& name,
                           std::optional<int> stage = {}) {
  v1::ExportRequest request;
  *request.mutable_plan() = plan;
  request.set_target(v1::TARGET_MINDSPORE);
  request.set_file_name(name);
  if (stage) request.set_stage(*stage);
  const v1::ExportResponse response = answer_export(request, {});
  CHECK(response.has_text() == name.ends_with(".json"));
  return response.has_text() ? response.text() : response.binary();
}

std::map<TensorId, DimRuns> held_slices(const v1::Plan& message) {
  const Plan plan = from_message(message);
  std::map<TensorId, DimRuns> slices;
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& parameter : stage.parameters) {
      slices[parameter.tensor] = runs_of(parameter.optimizer, plan.device_matrix);
    }
  }
  return slices;
}

v1::Plan plan_mlp_with(const std::string& file, const std::string& fields = "") {
  v1::PlanRequest request = request_for("mlp.graph.json", fields);
  request.add_strategy_files()->set_content(file);
  request.mutable_strategy_files(0)->set_name("theirs");
  return answer_plan(request, {}, {});
}

std::string stored_as(const v1::Plan& plan, const std::string& name) {
  for (const auto& parameter : plan.stages(0).parameters()) {
    if (parameter.tensor() == name) return parameter.stored();
  }
  return "absent";
}

std::string warnings_of(const v1::Plan& plan) {
  std::string text;
  for (const std::string& warning : plan.warnings()) text += warning + "\n";
  return text;
}

std::string up_weight_as(const std::string& fields) {
  return R"({"parallel_layout_item": {"up.weight": {)" + fields + "}}}";
}

TEST_CASE("a plan's strategy file pins the same slices on the same devices") {
  const std::string fields =
      GENERATE("pins { dp: 8 zero: 0 }", "pins { dp: 8 zero: 2 shard_degree: 4 }",
               "pins { dp: 4 tp: 2 zero: 1 }", "pins { dp: 2 tp: 4 zero: 3 }",
               "pins { dp: 2 tp: 2 pp: 2 zero: 0 }", "sample_seed: 1", "sample_seed: 2");
  const std::string name = GENERATE("strategy.ckpt", "strategy.json");
  CAPTURE(fields, name);
  std::string for_mindspore = fields.starts_with("pins") ? fields : fields + " pins {}";
  for_mindspore.insert(for_mindspore.size() - 1, " target: TARGET_MINDSPORE ");
  const v1::Plan plan = plan_small_llama(for_mindspore);
  const v1::Plan again = plan_small_llama("", {strategy_bytes(plan, name)});
  CHECK(held_slices(again) == held_slices(plan));
  CHECK_THAT(warnings_of(again), !mentions("ZeRO") && !mentions("not sharded"));
}

TEST_CASE("the files of a pipeline's stages are read together") {
  const v1::Plan plan = plan_small_llama("pins { tp: 2 pp: 2 zero: 0 target: TARGET_MINDSPORE }");
  const std::string first = strategy_bytes(plan, "0.ckpt", 0);
  const v1::Plan again = plan_small_llama("", {first, strategy_bytes(plan, "1.json", 1)});
  CHECK(held_slices(again) == held_slices(plan));
  CHECK(again.degrees().pp() == 2);
  CHECK_THAT(warnings_of(plan_small_llama("", {first})), mentions("no strategy file has these"));
  CHECK_THROWS_WITH(plan_small_llama("pins { pp: 1 }", {first}), mentions("conflicts with pp 1"));
  const v1::Plan other = plan_small_llama("pins { tp: 1 pp: 2 zero: 0 target: TARGET_MINDSPORE }");
  CHECK_THROWS_WITH(plan_small_llama("", {first, strategy_bytes(other, "0.ckpt", 0)}),
                    mentions("split otherwise"));
}

TEST_CASE("a strategy file's protobuf reads back the same") {
  const StrategyFile file = {.nodes = {{"MatMul_w", 1, {{2, 1}, {4, 1}}}},
                             .parameters = {{"w", {2, 4}, {{0}, {-1}}, {}, {}, 0, -1, 4},
                                            {"vector", {2, 2, 2}, {{0, 2}}},
                                            {"scalar", {8}, {}}}};
  std::vector<std::string> warnings;
  const std::string bytes = strategy_protobuf(file);
  CHECK(parse_strategy_file(bytes, warnings) == file);
  CHECK_THROWS_WITH(parse_strategy_file(bytes.substr(0, bytes.size() - 1), warnings),
                    mentions("not a whole MindSpore strategy file"));
}

TEST_CASE("operators' strategies pin their parameters, by either kind of name") {
  const v1::Plan plan = plan_mlp_with(R"({"parallel_strategy_item": {
      "MatMul_up.weight": {"stage": 0, "parallel_strategy": [[2, 1], [2, 1]]},
      "Default/network-Net/down-Dense/MatMul-op0": {"stage": 0, "parallel_strategy": [[2, 2], [1, 2]]},
      "Default/network-Net/GeLU-op0": {"stage": 0, "parallel_strategy": [[2, 2]]}}})",
                                      "pins { zero: 0 }");
  CHECK(plan.degrees().tp() == 2);
  CHECK(stored_as(plan, "up.weight") == "tp,_");
  CHECK(stored_as(plan, "down.weight") == "_,tp");
  CHECK_THAT(warnings_of(plan), mentions("pin nothing: \"Default/network-Net/GeLU-op0\""));
}

TEST_CASE("a weight that is split over the outer axis puts tp there") {
  const v1::Plan plan =
      plan_mlp_with(up_weight_as(R"("dev_matrix": [2, 2], "tensor_map": [1, -1])"));
  CHECK(plan.device_matrix().axes(1).name() == "tp");
  CHECK(stored_as(plan, "up.weight") == "tp,_");
  CHECK_THAT(warnings_of(plan), !mentions("other devices"));
}

TEST_CASE("an operator's counts pin its output") {
  const auto [counts, layout] = GENERATE(table<std::string, std::string>({{"[2, 1, 1]", "dp,_,_"},
                                                                          {"[2, 2, 1]", "dp,tp,_"},
                                                                          {"[4, 1]", "dp,tp,_"},
                                                                          {"[2, 1, 2]", ""}}));
  const v1::Plan plan = plan_mlp_with(R"({"parallel_strategy_item": {
      "MatMul_up.weight": {"parallel_strategy": [[2, 1], [2, 1]]},
      "LayerNorm_norm.weight": {"parallel_strategy": [)" +
                                      counts + ", [1], [1]]}}}");
  if (layout.empty()) {
    CHECK_THAT(warnings_of(plan), mentions("files' counts: \"LayerNorm_norm.weight\""));
  } else {
    CHECK(plan.stages(0).blocks(0).instructions(0).outputs(0).layout() == layout);
    CHECK_THAT(warnings_of(plan), !mentions("counts"));
  }
}

TEST_CASE("an estimate takes its degrees from a strategy file") {
  v1::PlanRequest request = request_for("mlp.graph.json");
  request.add_strategy_files()->set_content(
      up_weight_as(R"("dev_matrix": [2, 2], "tensor_map": [0, -1])"));
  const v1::Plan plan = answer_estimate(request, {});
  CHECK(plan.degrees().tp() == 2);
  CHECK(stored_as(plan, "down.weight") == "_,tp");
}

TEST_CASE("pins that conflict with a strategy file are refused") {
  const std::string file = up_weight_as(R"("dev_matrix": [2, 2], "tensor_map": [0, -1],
      "opt_weight_shard_step": 2, "opt_weight_shard_size": -1)");
  CHECK(stored_as(plan_mlp_with(file), "up.weight") == "tp.dp,_");
  CHECK(stored_as(plan_mlp_with(file, "pins { tp: 2 zero: 1 }"), "up.weight") == "tp,_");
  const std::string pin = GENERATE("tp: 1", "tp: 4", "dp: 4", "pp: 2", "zero: 0", "shard_degree: 1",
                                   "layouts { glob: 'up.w*' layout: '_,tp' }");
  CAPTURE(pin);
  CHECK_THROWS_WITH(plan_mlp_with(file, "pins {" + pin + "}"), mentions("conflicts with"));
}

TEST_CASE("a bad strategy file is refused with its cause") {
  const auto [file, cause] = GENERATE(table<std::string, std::string>({
      {"", "theirs: it is empty"},
      {"weights", "not a whole MindSpore strategy file"},
      {"{}", "no parallel_layout_item"},
      {R"({"parallel_layout_item": []})", "keyed by name"},
      {R"({"parallel_layout_item": {"w": {"dev_matrix": [4], "tensor_map": [0]}}})",
       "it has \"w\""},
      {up_weight_as(R"("dev_matrix": [4])"), "tensor_map"},
      {up_weight_as(R"("dev_matrix": [0], "tensor_map": [0, -1])"), "dev_matrix[0]"},
      {up_weight_as(R"("dev_matrix": [4], "tensor_map": [1, -1])"), "from -1 to 0"},
      {up_weight_as(R"("dev_matrix": [4], "tensor_map": [0, 0])"), "twice"},
      {up_weight_as(R"("dev_matrix": [4], "tensor_map": [0])"), "1 dimensions"},
      {up_weight_as(R"("dev_matrix": [3], "tensor_map": [0, -1])"), "3 parts do not divide"},
      {up_weight_as(R"("dev_matrix": [8], "tensor_map": [0, -1])"), "the cluster's 4"},
      {up_weight_as(R"("dev_matrix": [4], "tensor_map": [0, -1], "tensor_shape": [8, 8])"),
       "[8, 8]"},
      {up_weight_as(R"("dev_matrix": [4], "tensor_map": [0, -1], "param_split_shape": [1, 2])"),
       "manual split"},
  }));
  CHECK_THROWS_AS(plan_mlp_with(file), BadInput);
  CHECK_THROWS_WITH(plan_mlp_with(file), mentions(cause));
}

}  // namespace
}  // namespace shardplan
