#include "planner/explain/variants.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <tuple>
#include <utility>

#include "planner/plan/routing.h"
#include "planner/search/storage_options.h"

namespace shardplan {
namespace {

bool same_layouts(const OperatorLayouts& a, const OperatorLayouts& b) {
  return a.inputs == b.inputs && a.outputs == b.outputs;
}

std::vector<int> sites_of(const Model& model, TensorId tensor) {
  std::vector<int> sites;
  for (int site = 0; site < count(model.uses); ++site) {
    if (model.uses[site].tensor == tensor) sites.push_back(site);
  }
  return sites;
}

std::vector<Candidate> candidates_within(const Setting& setting, OperatorId op,
                                         const TargetLimits& limits, const std::stop_token& stop) {
  const PinnedLayouts none(setting.model.tensor_count());
  return candidates_for(setting, none, limits.own_decoder, limits, stop).by_operator[op];
}

// The one for the new use that is most like what the old use had.
Storage storage_like(const Mesh& mesh, const Tensor& parameter, const Storage& old,
                     const Layout& old_use, const Placement& use, const TargetLimits& limits) {
  const auto spreads_over_tp = [&](const Storage& storage, const Layout& used) {
    return !((split_axes(storage.optimizer) - split_axes(used)) & set_of(mesh.tp)).empty();
  };
  const bool old_spreads = spreads_over_tp(old, old_use);
  const auto difference = [&](const StorageOption& option) {
    const Storage& storage = option.storage;
    const bool spreads = spreads_over_tp(storage, use.value);
    return std::tuple(spreads && !old_spreads, std::abs(storage.zero - old.zero),
                      spreads != old_spreads, storage.regather != old.regather);
  };
  const std::vector<StorageOption> options =
      storage_options(mesh, parameter, {use}, std::nullopt, limits);
  return std::ranges::min(options, {}, difference).storage;
}

// Gathering an activation again saves nothing unless it was written smaller than it is used.
void drop_pointless_regathers(const Pricer& pricer, Choices& choices, OperatorId op) {
  const Model& model = pricer.model();
  for (int site = 0; site < count(model.uses); ++site) {
    const UseSite& use = model.uses[site];
    Delivery& delivery = choices.uses[site];
    for (const TensorId tensor : {use.tensor, use.carried.value_or(use.tensor)}) {
      const OperatorId writer = model.producers[tensor];
      if (writer == kNoOperator || (writer != op && use.readers.front().op != op)) continue;
      delivery.regather =
          delivery.regather && pricer.shard_bytes(tensor, origin_of(model, choices, tensor).value) <
                                   pricer.shard_bytes(tensor, delivery.placement.value);
    }
  }
}

}  // namespace

Decisions with_own_uses(Decisions decisions, OperatorId op, const std::stop_token& stop) {
  const Model& old = decisions.setting.model;
  const auto reads_alone = [&](OperatorId id) {
    return std::ranges::all_of(old.use_of[id],
                               [&](int site) { return count(old.uses[site].readers) == 1; });
  };
  if (reads_alone(op)) return decisions;
  std::vector<int> marks(old.tensor_count());
  for (OperatorId id = 0; id < old.operator_count(); ++id) {
    if (id == op || reads_alone(id)) marks[old.graph().operators[id].outputs[0]] = 1;
  }
  Model parted = model_of(old.folded, marks, stop);
  std::vector<Delivery> deliveries;
  deliveries.reserve(parted.uses.size());
  for (const UseSite& use : parted.uses) {
    const Reader reader = use.readers.front();
    deliveries.push_back(decisions.choices.uses[old.use_of[reader.op][reader.input]]);
  }
  decisions.choices.uses = std::move(deliveries);
  decisions.setting.model = std::move(parted);
  return decisions;
}

std::vector<Variant> strategy_variants(const Decisions& decisions, OperatorId op,
                                       const TargetLimits& limits, const std::stop_token& stop) {
  std::vector<Variant> variants;
  std::vector<OperatorLayouts> seen = {decisions.choices.operators[op]};
  const auto add = [&](const TargetLimits& within, bool runnable) {
    for (const Candidate& candidate : candidates_within(decisions.setting, op, within, stop)) {
      const auto is_same = std::bind_front(same_layouts, std::cref(candidate.layouts));
      if (std::ranges::any_of(seen, is_same)) continue;
      seen.push_back(candidate.layouts);
      variants.push_back({.candidate = candidate, .runnable = runnable});
    }
  };
  add(limits, true);
  // Local cuts would also deal the sequence out in stripes, unlike every other operator's.
  if (!limits.name.empty()) add({.has_local_cuts = limits.has_local_cuts}, false);
  return variants;
}

bool backward_reads(Pricer& pricer, const Choices& choices, TensorId parameter) {
  return std::ranges::any_of(sites_of(pricer.model(), parameter), [&](int site) {
    return std::ranges::any_of(
        route_block(pricer, choices, pricer.model().uses[site].segment, false).uses,
        [&](const RoutedUse& use) { return use.tensor == parameter && use.saved; });
  });
}

std::vector<Variant> parameter_variants(const Decisions& decisions, TensorId parameter,
                                        const TargetLimits& limits, const std::stop_token& stop) {
  const Model& model = decisions.setting.model;
  const Storage& chosen = decisions.choices.storage[parameter];
  const std::vector<int> sites = sites_of(model, parameter);
  std::vector<Placement> uses;
  for (const int site : sites) {
    const Placement& use = decisions.choices.uses[site].placement;
    if (std::ranges::count(uses, use) == 0) uses.push_back(use);
  }
  Pricer pricer(decisions.setting, stop);
  const bool read_again = backward_reads(pricer, decisions.choices, parameter);
  const auto same_storage = [&](const Storage& a, const Storage& b) {
    return a.placement == b.placement && a.optimizer == b.optimizer &&
           (a.regather == b.regather || !read_again);
  };
  std::vector<Variant> variants;
  std::vector<Storage> seen = {chosen};
  const auto add = [&](const TargetLimits& within, bool runnable) {
    for (const StorageOption& option : storage_options(
             decisions.setting.mesh, model.tensor(parameter), uses, std::nullopt, within)) {
      const Storage& storage = option.storage;
      if (std::ranges::any_of(seen, std::bind_front(same_storage, std::cref(storage)))) continue;
      seen.push_back(storage);
      const bool mixes_stages = limits.shards_first_dim && storage.zero != chosen.zero;
      variants.push_back({.storage = storage, .runnable = runnable && !mixes_stages});
    }
  };
  add(limits, true);
  add({}, false);
  if (count(sites) != 1) return variants;
  const Reader reader = model.uses[sites.front()].readers.front();
  for (Variant& variant : strategy_variants(decisions, reader.op, limits, stop)) {
    if (variant.candidate &&
        variant.candidate->layouts.inputs[reader.input].value.dims != uses.front().value.dims) {
      variants.push_back(std::move(variant));
    }
  }
  return variants;
}

Choices with_strategy(const Pricer& pricer, Choices choices, OperatorId op,
                      const OperatorLayouts& layouts, const TargetLimits& limits) {
  const Model& model = pricer.model();
  const OperatorLayouts old = std::exchange(choices.operators[op], layouts);
  for (int input = 0; input < count(layouts.inputs); ++input) {
    if (layouts.inputs[input] == old.inputs[input]) continue;
    const UseSite& use = model.uses[model.use_of[op][input]];
    Placement& delivered = choices.uses[model.use_of[op][input]].placement;
    delivered = layouts.inputs[input];
    if (!use.needs_gradient) delivered.gradient.pending = {};
    const Tensor& tensor = model.tensor(use.tensor);
    if (tensor.kind != TensorKind::kParameter || count(sites_of(model, use.tensor)) > 1) continue;
    Storage& storage = choices.storage[use.tensor];
    storage = storage_like(pricer.setting().mesh, tensor, storage, old.inputs[input].value,
                           delivered, limits);
  }
  drop_pointless_regathers(pricer, choices, op);
  return choices;
}

}  // namespace shardplan
