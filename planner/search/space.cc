#include "planner/search/space.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "planner/search/space_prices.h"

namespace shardplan {
namespace {

template <typename Value>
void add_once(std::vector<Value>& values, const Value& value) {
  if (std::ranges::find(values, value) == values.end()) values.push_back(value);
}

// A reader's gradient may be pending along fewer axes than its use's: masking it is free.
bool accepts(const UseSite& site, const Placement& use, const Placement& reader) {
  return use.value == reader.value &&
         (!site.needs_gradient || use.gradient.pending.includes(reader.gradient.pending));
}

double most_seconds(const std::vector<Price>& prices) {
  double most = 0;
  for (const Price& price : prices) {
    const double seconds = price.foreground + price.again + price.background;
    if (std::isfinite(seconds)) most = std::max(most, seconds);
  }
  return most;
}

void add_up_worst_case(Space& space) {
  for (const SpaceEdge& edge : space.edges) space.most_seconds += most_seconds(edge.prices);
  for (const SpaceNode& node : space.nodes) {
    space.most_seconds += most_seconds(node.prices);
    int64_t most = 0;
    for (const Usage& usage : node.usages) most = std::max({most, usage.none, usage.full});
    space.most_bytes += static_cast<double>(most);
  }
}

class SpaceBuilder {
 public:
  SpaceBuilder(Pricer& pricer, const PinnedLayouts& pinned, const TargetLimits& limits)
      : pricer_(pricer),
        model_(pricer.model()),
        pinned_(pinned),
        limits_(limits),
        sites_(model_.tensor_count()) {
    for (int site = 0; site < count(model_.uses); ++site) {
      sites_[model_.uses[site].tensor].push_back(site);
    }
  }

  Space build(bool classic_tp) && {
    space_.segments = count(model_.folded.segments);
    space_.candidates =
        candidates_for(pricer_.setting(), pinned_, classic_tp, limits_, pricer_.stop());
    for (OperatorId op = 0; op < model_.operator_count(); ++op) {
      space_.nodes.push_back(operator_node(pricer_, op, space_.candidates.by_operator[op]));
    }
    for (int site = 0; site < count(model_.uses); ++site) add_use(site);
    for (TensorId id = 0; id < model_.tensor_count(); ++id) {
      if (model_.producers[id] == kNoOperator) add_storage(id);
    }
    for (int site = 0; site < count(model_.uses); ++site) add_arrivals(site);
    add_up_worst_case(space_);
    for (const SpaceNode& node : space_.nodes) space_.entries += count(node.prices);
    for (const SpaceEdge& edge : space_.edges) space_.entries += count(edge.prices);
    return std::move(space_);
  }

 private:
  // The tensor's placement under each option of the operator that writes it.
  std::vector<const Placement*> written_as(TensorId tensor) const {
    const OperatorId writer = model_.producers[tensor];
    const std::vector<TensorId>& outputs = model_.graph().operators[writer].outputs;
    const auto output = std::ranges::find(outputs, tensor) - outputs.begin();
    std::vector<const Placement*> placements;
    for (const Candidate& candidate : space_.candidates.by_operator[writer]) {
      placements.push_back(&candidate.layouts.outputs[output]);
    }
    return placements;
  }

  // Backward may keep a saved activation as it was written, if that is smaller, and gather it
  // again.
  int64_t least_written_bytes(const UseSite& site) const {
    int64_t least = std::numeric_limits<int64_t>::max();
    if (!site.saved || model_.producers[site.tensor] == kNoOperator) return least;
    for (const Placement* written : written_as(site.tensor)) {
      least = std::min(least, pricer_.shard_bytes(site.tensor, written->value));
    }
    return least;
  }

  std::vector<Delivery> deliveries_for(const UseSite& site, int64_t least_written) const {
    std::vector<Delivery> deliveries;
    for (const Reader reader : site.readers) {
      for (const Candidate& candidate : space_.candidates.by_operator[reader.op]) {
        Delivery delivery = {candidate.layouts.inputs[reader.input]};
        if (!site.needs_gradient) delivery.placement.gradient.pending = {};
        add_once(deliveries, delivery);
        delivery.regather = true;
        const Layout& value = delivery.placement.value;
        if (least_written < pricer_.shard_bytes(site.tensor, value)) add_once(deliveries, delivery);
      }
    }
    return deliveries;
  }

  void add_use(int index) {
    throw_if_stopped(pricer_.stop());
    const UseSite& site = model_.uses[index];
    const int64_t least_written = least_written_bytes(site);
    const std::vector<Delivery>& deliveries =
        space_.deliveries.emplace_back(deliveries_for(site, least_written));
    space_.nodes.push_back(use_node(pricer_, site, deliveries, least_written));
    for (const Reader reader : site.readers) {
      SpaceEdge& edge = space_.edges.emplace_back(SpaceEdge{space_.use_node(index), reader.op});
      for (const Delivery& delivery : deliveries) {
        for (const Candidate& candidate : space_.candidates.by_operator[reader.op]) {
          const Placement& wanted = candidate.layouts.inputs[reader.input];
          edge.prices.push_back(accepts(site, delivery.placement, wanted) ? Price() : kImpossible);
        }
      }
    }
  }

  std::vector<StorageOption> options_for(TensorId id) const {
    const Mesh& mesh = pricer_.setting().mesh;
    if (model_.tensor(id).kind != TensorKind::kParameter) {
      return {loaded_storage(mesh, model_.tensor(id))};
    }
    std::vector<Placement> placements;
    for (const int site : sites_[id]) {
      for (const Delivery& delivery : space_.deliveries[site]) {
        add_once(placements, delivery.placement);
      }
    }
    return storage_options(mesh, model_.tensor(id), placements, pinned_[id], limits_);
  }

  void add_storage(TensorId id) {
    const int node = count(space_.nodes);
    space_.stored.push_back(id);
    const std::vector<StorageOption>& options = space_.storage.emplace_back(options_for(id));
    space_.nodes.push_back(storage_node(pricer_, id, options));
    // A parameter with one use is stored to suit it, so other pairs need no price.
    const bool is_parameter = model_.tensor(id).kind == TensorKind::kParameter;
    const bool paired = is_parameter && count(sites_[id]) == 1;
    const bool used_alike = is_parameter && limits_.shards_first_dim;
    for (const int site : sites_[id]) {
      const UseSite& use = model_.uses[site];
      const int times = use.carried ? 1 : model_.folded.segments[use.segment].repeats;
      SpaceEdge edge = {node, space_.use_node(site)};
      for (const StorageOption& option : options) {
        for (int index = 0; index < count(space_.deliveries[site]); ++index) {
          const Placement& delivered = space_.deliveries[site][index].placement;
          const bool clashes = paired ? option.use != index
                                      : used_alike && option.gathered.dims != delivered.value.dims;
          edge.prices.push_back(clashes ? kImpossible
                                        : arrival_price(pricer_, use, option.storage.placement,
                                                        delivered, option.storage.regather, times));
        }
      }
      space_.edges.push_back(std::move(edge));
    }
  }

  void add_arrival(int site, TensorId tensor, int times) {
    SpaceEdge edge = {model_.producers[tensor], space_.use_node(site)};
    for (const Placement* written : written_as(tensor)) {
      const int64_t written_bytes = pricer_.shard_bytes(tensor, written->value);
      for (const Delivery& delivery : space_.deliveries[site]) {
        const bool pointless =
            delivery.regather &&
            written_bytes >= pricer_.shard_bytes(tensor, delivery.placement.value);
        edge.prices.push_back(pointless
                                  ? kImpossible
                                  : arrival_price(pricer_, model_.uses[site], *written,
                                                  delivery.placement, delivery.regather, times));
      }
    }
    space_.edges.push_back(std::move(edge));
  }

  void add_arrivals(int site) {
    const UseSite& use = model_.uses[site];
    const int repeats = model_.folded.segments[use.segment].repeats;
    if (model_.producers[use.tensor] != kNoOperator) {
      add_arrival(site, use.tensor, use.carried ? 1 : repeats);
    }
    if (use.carried) add_arrival(site, *use.carried, repeats - 1);
  }

  Pricer& pricer_;
  const Model& model_;
  const PinnedLayouts& pinned_;
  const TargetLimits& limits_;
  std::vector<std::vector<int>> sites_;  // by tensor
  Space space_;
};

}  // namespace

Space build_space(Pricer& pricer, const PinnedLayouts& pinned, bool classic_tp,
                  const TargetLimits& limits) {
  return SpaceBuilder(pricer, pinned, limits).build(classic_tp);
}

Choices choices_at(const Space& space, const Model& model, const std::vector<int>& picks) {
  Choices choices = {.storage = std::vector<Storage>(model.tensor_count())};
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    choices.operators.push_back(space.candidates.by_operator[op][picks[op]].layouts);
  }
  for (int site = 0; site < count(space.deliveries); ++site) {
    choices.uses.push_back(space.deliveries[site][picks[space.use_node(site)]]);
  }
  for (int index = 0; index < count(space.stored); ++index) {
    choices.storage[space.stored[index]] =
        space.storage[index][picks[space.storage_node(index)]].storage;
  }
  return choices;
}

}  // namespace shardplan
