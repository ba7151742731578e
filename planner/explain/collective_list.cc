#include "planner/explain/collective_list.h"

#include <algorithm>
#include <map>
#include <utility>

#include "planner/explain/causes.h"
#include "planner/plan/routing.h"

namespace shardplan {
namespace {

Collective priced_collective(const Pricer& pricer, TensorId tensor, OperatorId op, Pass pass,
                             const Step& step, std::string cause) {
  const Setting& setting = pricer.setting();
  return {
      .tensors = {tensor},
      .op = op,
      .pass = pass,
      .step = step,
      .cause = std::move(cause),
      .seconds =
          pricer.latency(step.kind, step.axes) + pricer.transfer(step.kind, step.axes, step.bytes),
      .between_nodes = spread_of(setting.mesh.matrix, step.axes, setting.job.cluster).nodes > 1};
}

class CollectiveLister {
 public:
  CollectiveLister(Pricer& pricer, const Decisions& decisions)
      : pricer_(pricer), decisions_(decisions), model_(pricer.model()) {}

  std::vector<Collective> list(const RoutedBlock& block) && {
    for (const RoutedUse& use : block.uses) {
      if (model_.tensor(use.tensor).kind == TensorKind::kParameter) {
        parameter_uses_.emplace(use.tensor, &use);
      } else {
        add_use(use);
      }
    }
    const Segment& segment = model_.folded.segments[block.segment];
    for (OperatorId op = segment.begin; op < segment.end; ++op) add_inner(op);
    add_recomputed();
    for (const Bucket& bucket : block.buckets) add_bucket(bucket);
    return std::move(listed_);
  }

 private:
  void add(TensorId tensor, OperatorId op, Pass pass, const Step& step, std::string cause) {
    listed_.push_back(priced_collective(pricer_, tensor, op, pass, step, std::move(cause)));
  }

  OperatorId first_reader(const RoutedUse& use) const {
    return model_.uses[use.site].readers.front().op;
  }

  void add_use(const RoutedUse& use) {
    const OperatorId op = first_reader(use);
    for (const Step& step : use.forward->steps) {
      if (!is_collective(step.kind)) continue;
      add(use.tensor, op, Pass::kForward, step, forward_cause(decisions_, use, step));
      if (use.regather) add(use.tensor, op, Pass::kBackward, step, regather_cause(decisions_, use));
    }
    if (use.backward == nullptr) return;
    for (const Step& step : use.backward->steps) {
      if (!is_collective(step.kind)) continue;
      add(use.tensor, op, Pass::kBackward, step, backward_cause(decisions_, use, step));
    }
  }

  void add_inner(OperatorId op) {
    const std::vector<TensorId>& inputs = model_.graph().operators[op].inputs;
    const TensorId tensor = inputs.empty() ? model_.graph().operators[op].outputs[0] : inputs[0];
    const Strategy& strategy = decisions_.choices.operators[op].strategy;
    for (const HaloExchange& halo : pricer_.halos(op, strategy)) {
      if (halo.bytes == 0) continue;
      const Step step = {
          .kind = StepKind::kPermute, .axes = split_axes(halo.split.cuts), .bytes = halo.bytes};
      add(tensor, op, Pass::kForward, step, halo_cause(decisions_, op, step.axes, Pass::kForward));
      if (!model_.uses[model_.use_of[op][0]].needs_gradient) continue;
      add(tensor, op, Pass::kBackward, step,
          halo_cause(decisions_, op, step.axes, Pass::kBackward));
    }
    if (const std::optional<Dispatch> sent = pricer_.dispatch(op, strategy)) {
      const Step step = {.kind = StepKind::kAllToAll, .axes = sent->axes, .bytes = sent->bytes};
      for (const Pass pass : {Pass::kForward, Pass::kBackward}) {
        add(tensor, op, pass, step, dispatch_cause(decisions_, op, step.axes, pass, false));
        add(tensor, op, pass, step, dispatch_cause(decisions_, op, step.axes, pass, true));
      }
    }
    for (const Exchange& exchange : exchanges_for(model_.rules[op], strategy)) {
      add(tensor, op, exchange.pass,
          {.kind = StepKind::kAllReduce, .axes = exchange.axes, .bytes = exchange.bytes},
          exchange_cause(decisions_, op, exchange));
    }
  }

  void add_recomputed() {
    for (size_t index = 0, originals = listed_.size(); index < originals; ++index) {
      if (listed_[index].pass != Pass::kForward) continue;
      Collective again = listed_[index];
      again.pass = Pass::kBackward;
      again.account = Account::kRecompute;
      again.cause = recompute_cause(again.cause);
      listed_.push_back(std::move(again));
    }
  }

  // Null if the use has none in that phase.
  const Route* route_in(BucketPhase phase, const RoutedUse& use) {
    const Storage& storage = decisions_.choices.storage[use.tensor];
    if (phase == BucketPhase::kSync) return &pricer_.sync_route(use.tensor, storage);
    if (phase == BucketPhase::kUpdate) return &pricer_.update_route(use.tensor, storage);
    return phase == BucketPhase::kReduce ? use.backward : use.forward;
  }

  // The step of its first parameter that a bucket carries, and the operator that reads that one.
  std::pair<Step, OperatorId> leading_step(const Bucket& bucket) {
    const auto [first, last] = parameter_uses_.equal_range(bucket.parameters.front());
    for (auto entry = first; entry != last; ++entry) {
      const Route* route = route_in(bucket.phase, *entry->second);
      if (route == nullptr) continue;
      for (const Step& step : route->steps) {
        if (step.kind == bucket.kind && step.axes == bucket.axes) {
          return {step, first_reader(*entry->second)};
        }
      }
    }
    throw std::logic_error("a bucket carries no step of its first parameter");
  }

  void add_bucket(const Bucket& bucket) {
    auto [step, op] = leading_step(bucket);
    step.bytes = bucket.bytes;
    Pass pass = bucket.phase == BucketPhase::kGather ? Pass::kForward : Pass::kBackward;
    if (bucket.phase == BucketPhase::kSync || bucket.phase == BucketPhase::kUpdate)
      pass = Pass::kStep;
    add(bucket.parameters.front(), op, pass, step, bucket_cause(decisions_, bucket, step));
    listed_.back().tensors = bucket.parameters;
    listed_.back().account = Account::kBuckets;
    listed_.back().phase = bucket.phase;
  }

  Pricer& pricer_;
  const Decisions& decisions_;
  const Model& model_;
  std::multimap<TensorId, const RoutedUse*> parameter_uses_;
  std::vector<Collective> listed_;
};

}  // namespace

std::vector<Collective> block_collectives(Pricer& pricer, const Decisions& decisions, int segment,
                                          bool later) {
  return CollectiveLister(pricer, decisions)
      .list(route_block(pricer, decisions.choices, segment, later));
}

std::vector<Collective> result_collectives(Pricer& pricer, const Decisions& decisions,
                                           TensorId output) {
  const Placement& origin = origin_of(pricer.model(), decisions.choices, output);
  const Pass pass = pricer.result_count(output) > 1 ? Pass::kForward : Pass::kStep;
  std::vector<Collective> listed;
  for (const Step& step : pricer.value_route(output, origin.value, origin.gradient).steps) {
    if (!is_collective(step.kind)) continue;
    listed.push_back(priced_collective(pricer, output, pricer.model().producers[output], pass, step,
                                       result_cause(decisions, output, step)));
  }
  return listed;
}

}  // namespace shardplan
