#include "server/planning.h"

#include <map>
#include <set>

#include <google/protobuf/util/json_util.h>

#include "base/errors.h"
#include "planner/import/hugging_face.h"
#include "planner/search/search.h"
#include "server/graph_messages.h"
#include "server/job_messages.h"
#include "server/json_messages.h"
#include "server/model_file.h"
#include "server/plan_messages.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

Graph gpt2_graph() { return import_hugging_face(text_in(example_path("gpt2.json")), 128).graph; }

Job small_job() { return {.cluster = parse_cluster_preset("a100-40gb:2x2"), .global_batch = 8}; }

Plan saved_and_read(const Plan& plan) {
  std::string json;
  REQUIRE(google::protobuf::util::MessageToJsonString(to_message(plan), &json).ok());
  v1::Plan message;
  read_message(JsonField::parse(json), message);
  return from_message(message);
}

TEST_CASE("a job comes back the same from its messages") {
  const Job job = GENERATE(small_job(), Job{.cluster = parse_cluster_preset("mi300x:3x4"),
                                            .global_batch = 96,
                                            .runtime = Runtime::kMegatron,
                                            .optimizer = Optimizer::kSgd,
                                            .attention = AttentionKernel::kPlain,
                                            .precision = DType::kFloat16,
                                            .memory_limit_bytes = 1 << 30,
                                            .headroom = 0});
  CHECK(from_message(to_message(job), from_message(to_message(job.cluster))) == job);
}

TEST_CASE("a plan comes back the same from JSON") {
  const Graph graph = gpt2_graph();
  Job job = small_job();
  Plan plan;
  SECTION("searched") { plan = find_plan(graph, job, {}); }
  SECTION("sampled") { plan = sample_plan(graph, job, {}, GENERATE(1, 2, 3)); }
  SECTION("classic, in another precision") {
    job.precision = GENERATE(DType::kFloat32, DType::kFloat16);
    plan = classic_plan(
        graph, job, {.tp = 2, .zero = 3, .sequence_parallel = true, .recompute = Recompute::kFull});
  }
  plan.warnings.emplace_back("a warning");
  const Plan read = saved_and_read(plan);
  CHECK(read.graph == plan.graph);
  CHECK(read == plan);
}

TEST_CASE("a saved plan that refers to nothing is refused") {
  v1::Plan message = to_message(classic_plan(gpt2_graph(), small_job(), {.tp = 2}));
  v1::Block& block = *message.mutable_stages(0)->mutable_blocks(0);
  std::string cause = "nowhere";
  SECTION("tensor") { block.mutable_uses(0)->set_tensor("nowhere"); }
  SECTION("operator") { block.mutable_instructions(0)->set_op("nowhere"); }
  SECTION("axis") { message.mutable_groups(0)->add_axes("nowhere"); }
  SECTION("layout") { block.mutable_uses(0)->set_layout("nowhere"); }
  SECTION("use") {
    block.mutable_instructions(0)->add_inputs()->set_use(12345);
    cause = "use 12345";
  }
  SECTION("version") {
    message.set_format_version(2);
    cause = "format_version 2";
  }
  CHECK_THROWS_WITH(from_message(message), mentions(cause));
}

TEST_CASE("the fingerprint covers inputs and decisions, and nothing else") {
  Plan plan = classic_plan(gpt2_graph(), small_job(), {.tp = 2});
  std::set<std::string> seen = {to_message(plan).fingerprint()};
  const auto is_new = [&] { return seen.insert(to_message(plan).fingerprint()).second; };

  plan.graph.name = "another";
  plan.warnings.emplace_back("a warning");
  plan.estimate.step_seconds *= 2;
  plan.baseline = Baseline{};
  plan.proof = Proof{.cost = 1};
  CHECK_FALSE(is_new());

  plan.job.cluster.between_nodes.latency *= 2;
  CHECK(is_new());
  plan.stages[0].blocks.back().recompute = Recompute::kFull;
  CHECK(is_new());
  std::swap(plan.groups.front(), plan.groups.back());
  CHECK(is_new());
}

TEST_CASE("each output carries its largest shard's shape") {
  const v1::Plan plan =
      answer_estimate(request_for("mlp.graph.json", "pins { dp: 2 tp: 2 micro_batch: 4 }"));
  std::map<std::string, Shape> shards;
  for (const v1::Block& block : plan.stages(0).blocks()) {
    for (const v1::Instruction& instruction : block.instructions()) {
      const auto& shape = instruction.outputs(0).shard_shape();
      shards[instruction.op()] = Shape(shape.begin(), shape.end());
    }
  }
  CHECK(shards["up"] == Shape{4, 512, 8192});
  CHECK(plan.job().global_batch() == 16);
}

TEST_CASE("a model and a cluster may be sent as files or as messages") {
  v1::PlanRequest request = request_for("mlp.graph.json");
  const v1::Plan from_files = answer_estimate(request);
  *request.mutable_model()->mutable_graph() =
      parse_graph_file(text_in(example_path("mlp.graph.json"))).value_or(v1::Graph());
  *request.mutable_cluster()->mutable_cluster() = from_files.cluster();
  CHECK(answer_estimate(request).fingerprint() == from_files.fingerprint());
}

TEST_CASE("a plan holds the canonical graph, and says what was fused") {
  v1::PlanRequest request = request_for("mlp.graph.json");
  *request.mutable_model()->mutable_graph() = message_from<v1::Graph>(R"(
      format_version: 1
      tensors { name: "x" kind: "input" shape: [4, 8, 16] }
      tensors { name: "w" kind: "parameter" shape: [16, 16] }
      tensors { name: "rows" kind: "activation" shape: [32, 16] }
      operators { name: "rows" kind: "reshape" inputs: "x" }
      operators { name: "up" kind: "linear" inputs: ["rows", "w"] }
      operators { name: "loss" kind: "mean" inputs: "up" })");
  const Plan plan = from_message(answer_estimate(request));
  CHECK(plan.graph.operators[0].name == "up");
  CHECK(plan.graph.operators[0].replaces == std::vector<std::string>{"rows", "up"});
}

TEST_CASE("the example graphs are planned as written") {
  const std::string example = GENERATE("mlp.graph.json", "convnet.graph.json");
  const v1::PlanRequest request = request_for(example, "pins { dp: 2 tp: 2 }");
  const v1::Graph written =
      parse_graph_file(request.model().file().content()).value_or(v1::Graph());
  CHECK(from_message(answer_estimate(request)).graph.operators == from_message(written).operators);
}

TEST_CASE("a request's overrides reach the plan") {
  const v1::Plan plan = answer_estimate(request_for(
      "mlp.graph.json", "cluster { inter_node_gbps: 80 } job { memory_limit_bytes: 1000 }"));
  CHECK(plan.cluster().between_nodes().bandwidth() == 10e9);
  CHECK(plan.estimate().memory_limit_bytes() == 1000);
  CHECK_FALSE(plan.estimate().fits());
}

TEST_CASE("a faulty request is refused by field") {
  const auto [example, fields, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"mlp.graph.json", "model { sequence_length: 64 }", "mlp.graph.json: sequence_length"},
      {"mlp.graph.json", "cluster { inter_node_gbps: nan }", "inter_node_gbps"},
      {"mlp.graph.json", "cluster { file { name: 'c.json' content: '{' } }", "c.json: line 1"},
      {"mlp.graph.json", "job { runtime: 77 }", "runtime"},
      {"mlp.graph.json", "job { precision: 'float7' }", "precision"},
      {"mlp.graph.json", "threads: -1", "threads"},
      {"gpt2.json", "", "global_batch"},
  }));
  CHECK_THROWS_WITH(answer_plan(request_for(example, fields)), mentions(cause));
  CHECK_THROWS_AS(answer_plan(request_for(example, fields)), BadInput);
}

TEST_CASE("a search that is under way stops when asked to") {
  std::stop_source stop;
  const v1::PlanRequest request = request_for("gpt2.json", "job { global_batch: 32 }");
  CHECK_THROWS_AS(
      answer_plan(request, stop.get_token(), [&](const v1::Progress&) { stop.request_stop(); }),
      Cancelled);
}

}  // namespace
}  // namespace shardplan
