// Models and jobs for tests of whole plans.
#pragma once

#include <map>
#include <string>

#include <fmt/core.h>

#include "planner/import/hugging_face.h"
#include "planner/plan/plan.h"
#include "planner/rules/graph_builder.h"
#include "tests/support/examples.h"

namespace shardplan {

inline Graph example_model(const std::string& name, int64_t sequence) {
  return import_hugging_face(example_text(name), sequence).graph;
}

struct LlamaSizes {
  int layers = 4;
  int hidden = 2048;
  int heads = 16;
  int kv_heads = 4;
  int vocabulary = 32000;
  int sequence = 2048;
};

inline Graph llama(const LlamaSizes& sizes = {}) {
  const std::string config = fmt::format(
      R"({{"model_type": "llama", "num_hidden_layers": {}, "hidden_size": {},
           "intermediate_size": {}, "num_attention_heads": {}, "num_key_value_heads": {},
           "vocab_size": {}}})",
      sizes.layers, sizes.hidden, 4 * sizes.hidden, sizes.heads, sizes.kv_heads, sizes.vocabulary);
  return import_hugging_face(config, sizes.sequence).graph;
}

// x -> up -> gelu -> down -> norm -> mean
inline Graph mlp(const Shape& input, int64_t inner) {
  GraphBuilder builder("mlp");
  const TensorId x = builder.input("x", input, DType::kFloat32);
  TensorId y = builder.apply("up", "linear", {x, builder.parameter("w1", {inner, input.back()})});
  y = builder.apply("act", "gelu", {y});
  y = builder.apply("down", "linear", {y, builder.parameter("w2", {input.back(), inner})});
  y = builder.apply("norm", "layer_norm", {y});
  const TensorId loss = builder.apply("loss", "mean", {y});
  return std::move(builder).finish({loss});
}

inline Job job_on(const std::string& cluster, int64_t global_batch) {
  return {.cluster = parse_cluster_preset(cluster), .global_batch = global_batch};
}

inline const StoredParameter& parameter_named(const Plan& plan, const std::string& name) {
  for (const StoredParameter& parameter : plan.stages[0].parameters) {
    if (plan.graph.tensors[parameter.tensor].name == name) return parameter;
  }
  throw std::out_of_range(name);
}

inline std::string stored_layout(const Plan& plan, const std::string& name) {
  return to_text(parameter_named(plan, name).stored, plan.device_matrix);
}

inline std::string output_layout(const Plan& plan, const std::string& name) {
  for (const Block& block : plan.stages[0].blocks) {
    for (const Instruction& instruction : block.instructions) {
      if (plan.graph.operators[instruction.op].name != name) continue;
      return to_text(instruction.outputs[0], plan.device_matrix);
    }
  }
  throw std::out_of_range(name);
}

}  // namespace shardplan
