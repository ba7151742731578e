// Small classic plans, and what the exporters make of them.
#pragma once

#include <string>

#include "base/errors.h"
#include "planner/export/export.h"
#include "planner/search/search.h"
#include "tests/planner/import/small_model.h"
#include "tests/support/models.h"

namespace shardplan {

constexpr const char* kSmallMixtral =
    R"("model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2)";

struct SmallRun {
  std::string model;  // changes to a Llama of four layers
  int64_t batch = 16;
  int64_t sequence = 64;
  Job job;
};

// On as many devices as the pins take. The vocabulary is large enough for the loss to split it.
inline Plan small_plan(const Pins& pins, SmallRun run = {}) {
  const int64_t devices =
      pins.dp.value_or(1) * pins.tp.value_or(1) * pins.cp.value_or(1) * pins.pp.value_or(1);
  run.job.cluster = parse_cluster_preset(fmt::format("h100:1x{}", devices));
  run.job.global_batch = run.batch;
  const std::string changes =
      R"("num_hidden_layers": 4, "vocab_size": 96000)" + (run.model.empty() ? "" : "," + run.model);
  return classic_plan(import_small(changes, run.sequence).graph, run.job, pins);
}

inline std::string exported_text(const Plan& plan, Target target) {
  return export_plan(plan, target).content;
}

inline std::string export_notes(const Plan& plan, Target target) {
  std::string all;
  for (const std::string& note : export_plan(plan, target).notes) all += note + "\n";
  return all;
}

// Empty if the target takes the plan.
inline std::string export_refusal(const Plan& plan, Target target) {
  try {
    export_plan(plan, target);
  } catch (const NoSolution& refusal) {
    return refusal.what();
  }
  return "";
}

inline void expect_part(const std::string& text, const std::string& part) {
  INFO("looking for: " << part << "\nin: " << text);
  CHECK(text.find(part) != std::string::npos);
}

inline StoredParameter& stored_parameter(Plan& plan, const std::string& name) {
  for (StoredParameter& parameter : plan.stages[0].parameters) {
    if (plan.graph.tensors[parameter.tensor].name == name) return parameter;
  }
  throw std::out_of_range(name);
}

inline Block& block_named(Plan& plan, const std::string& name) {
  for (Stage& stage : plan.stages) {
    for (Block& block : stage.blocks) {
      if (block.name == name) return block;
    }
  }
  throw std::out_of_range(name);
}

}  // namespace shardplan
