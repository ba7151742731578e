#include "planner/plan/stage_ends.h"

#include "base/errors.h"
#include "planner/plan/routing.h"

namespace shardplan {
namespace {

// A tensor is listed by every stage that it passes through. More would not fit a message.
constexpr int64_t kMostSends = 10'000'000;

struct Whereabouts {
  int written = 0;
  std::vector<int> read;  // stages, rising
};

std::vector<Whereabouts> whereabouts_of(const Plan& plan) {
  std::vector<Whereabouts> all(plan.graph.tensors.size());
  const auto note_read = [&](TensorId id, int stage) {
    if (all[id].read.empty() || all[id].read.back() != stage) all[id].read.push_back(stage);
  };
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const Block& block : plan.stages[stage].blocks) {
      for (const Instruction& instruction : block.instructions) {
        const Operator& op = plan.graph.operators[instruction.op];
        for (const TensorId input : op.inputs) note_read(input, stage);
        for (const TensorId output : op.outputs) all[output].written = stage;
      }
    }
  }
  for (const TensorId output : plan.graph.outputs) note_read(output, count(plan.stages) - 1);
  for (Whereabouts& tensor : all) {
    if (tensor.read.empty()) tensor.read = {tensor.written};
  }
  return all;
}

void check_send_count(const Graph& graph, const std::vector<Whereabouts>& whereabouts) {
  int64_t sends = 0;
  for (TensorId id = 0; id < count(whereabouts); ++id) {
    if (graph.tensors[id].kind != TensorKind::kActivation) continue;
    sends += whereabouts[id].read.back() - whereabouts[id].written;
  }
  if (sends <= kMostSends) return;
  refuse("the plan's stages would send {} tensors; the limit is {}, so pin a smaller pp", sends,
         kMostSends);
}

}  // namespace

void add_stage_ends(Plan& plan, Pricer& pricer, const Choices& choices,
                    std::span<const TensorId> stand_ins) {
  const std::vector<Whereabouts> whereabouts = whereabouts_of(plan);
  check_send_count(plan.graph, whereabouts);
  for (TensorId id = 0; id < count(whereabouts); ++id) {
    const auto& [written, read] = whereabouts[id];
    const TensorKind kind = plan.graph.tensors[id].kind;
    const Placement& origin = origin_of(pricer.model(), choices, stand_ins[id]);
    if (kind == TensorKind::kActivation) {
      for (int stage = written; stage < read.back(); ++stage) {
        plan.stages[stage].sends.push_back({id, origin.value});
      }
    } else if (kind == TensorKind::kParameter) {
      const Storage& storage = choices.storage[stand_ins[id]];
      const StoredParameter parameter = {id,
                                         origin.value,
                                         origin.gradient,
                                         storage.optimizer,
                                         pricer.sync_route(stand_ins[id], storage).steps,
                                         pricer.update_route(stand_ins[id], storage).steps,
                                         storage.zero};
      for (const int stage : read) plan.stages[stage].parameters.push_back(parameter);
    } else {
      for (const int stage : read) plan.stages[stage].loaded.push_back({id, origin.value});
    }
  }
  for (const TensorId id : plan.graph.outputs) {
    const Placement& origin = origin_of(pricer.model(), choices, stand_ins[id]);
    plan.stages.back().results.push_back(
        {id, origin.gradient,
         pricer.value_route(stand_ins[id], origin.value, origin.gradient).steps});
  }
}

}  // namespace shardplan
