#include "tests/fuzz/seeds.h"

#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "planner/cost/cluster.h"
#include "planner/import/families.h"
#include "server/graph_messages.h"
#include "server/job_messages.h"
#include "server/model_file.h"
#include "tests/fuzz/target.h"
#include "tests/planner/verify/operator_cases.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

// Each family reads its own names for these, and ignores the rest.
constexpr std::string_view kSmallSizes = R"(
  "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4,
  "num_key_value_heads": 4, "head_dim": 8, "vocab_size": 50, "max_position_embeddings": 16,
  "d_model": 32, "n_heads": 4, "n_layers": 2, "max_seq_len": 16, "n_embd": 32, "n_head": 4,
  "n_layer": 2, "n_positions": 16, "num_local_experts": 4, "num_experts": 4, "n_routed_experts": 4,
  "num_experts_per_tok": 2, "moe_intermediate_size": 8, "first_k_dense_replace": 1,
  "q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4,
  "v_head_dim": 4, "sliding_window": 8, "tie_word_embeddings": false, "attention_dropout": 0.0,
  "partial_rotary_factor": 1.0, "layer_types": ["full_attention", "sliding_attention"])";

// The first argument is the graph's input, and the others are its weights or constants.
Graph graph_around(const numeric::OperatorCase& call) {
  GraphBuilder builder(call.kind);
  std::vector<TensorId> inputs = {
      builder.input("x", call.arguments[0].shape, call.arguments[0].dtype)};
  for (size_t index = 1; index < call.arguments.size(); ++index) {
    const auto& [shape, dtype] = call.arguments[index];
    const bool trained = is_floating(dtype);
    const TensorKind kind = trained ? TensorKind::kParameter : TensorKind::kConstant;
    inputs.push_back(builder.declare({fmt::format("w{}", index), shape, dtype, kind, trained}));
  }
  if (is_floating(call.arguments[0].dtype)) {
    const TensorId gain = builder.parameter("gain", {call.arguments[0].shape.back()});
    inputs[0] = builder.apply("scaled", "mul", {inputs[0], gain});
  }
  return numeric::finish_with(std::move(builder), call, inputs);
}

v1::PlanRequest request_from(const std::string& text) {
  v1::PlanRequest request;
  expect(google::protobuf::TextFormat::ParseFromString(text, &request), text + " is a request");
  return request;
}

}  // namespace

std::vector<std::string> small_configs() {
  std::vector<std::string> configs;
  for (const auto& families : {gpt_families(), llama_families(), expert_families()}) {
    for (const ModelFamily& family : families) {
      configs.push_back(
          fmt::format(R"({{"model_type": "{}", {}}})", family.model_type, kSmallSizes));
    }
  }
  return configs;
}

std::vector<v1::Graph> small_graphs() {
  std::vector<v1::Graph> graphs;
  for (const numeric::OperatorCase& call : numeric::operator_cases()) {
    // Without the shapes that rules derive, a change to an input's shape still gives a graph.
    v1::Graph& graph = graphs.emplace_back(to_message(graph_around(call)));
    for (int index = graph.tensors_size() - 1; index >= 0; --index) {
      const v1::Tensor& tensor = graph.tensors(index);
      const bool derived = call.declared.empty() || tensor.name() == "scaled";
      if (tensor.kind() == "activation" && derived)
        graph.mutable_tensors()->DeleteSubrange(index, 1);
    }
  }
  for (const char* const name : {"mlp.graph.json", "convnet.graph.json"}) {
    if (const auto graph = parse_graph_file(example_text(name))) graphs.push_back(*graph);
  }
  return graphs;
}

std::vector<v1::PlanRequest> small_requests() {
  const std::vector<std::string> for_graphs = {
      "cluster { preset: 'cpu:1x2' } job {} pins {}",
      "cluster { preset: 'h100:2x2' } job { precision: 'bfloat16' } pins {} sample_seed: 1",
      "cluster { preset: 'h100:1x3' } job { memory_limit_bytes: 4000 } pins { zero: 3 }",
      "cluster { preset: 'cpu:1x2' } job {} pins { tp: 2 layouts { glob: 'ga*' layout: 'tp' } }",
      "cluster { inter_node_gbps: 10 } job { headroom: 0.1 } problem_format: PROBLEM_FORMAT_JSON"};
  const std::vector<std::string> for_configs = {
      "cluster { preset: 'h100:1x2' } job { global_batch: 4 } pins { pp: 2 }",
      "cluster { preset: 'h100:2x4' } job { global_batch: 8 } pins {} sample_seed: 2",
      "cluster { preset: 'h100:1x4' } job { global_batch: 2 runtime: RUNTIME_MEGATRON } "
      "pins { tp: 2 cp: 2 recompute: RECOMPUTE_FULL }"};
  std::vector<v1::PlanRequest> requests;
  for (const v1::Graph& graph : small_graphs()) {
    v1::PlanRequest request = request_from(for_graphs[requests.size() % for_graphs.size()]);
    if (!request.cluster().has_preset()) {
      *request.mutable_cluster()->mutable_cluster() = to_message(parse_cluster_preset("cpu:2x1"));
    }
    *request.mutable_model()->mutable_graph() = graph;
    requests.push_back(std::move(request));
  }
  for (const std::string& config : small_configs()) {
    v1::PlanRequest request = request_from(for_configs[requests.size() % for_configs.size()]);
    request.mutable_model()->mutable_file()->set_content(config);
    requests.push_back(std::move(request));
  }
  return requests;
}

std::string json_of(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  expect(google::protobuf::util::MessageToJsonString(message, &json, options).ok(),
         "the message can be written as JSON");
  return json;
}

}  // namespace shardplan::fuzz
