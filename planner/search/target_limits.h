// What each target cannot run, as data that narrows the search. Its exporter checks all of it
// again.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "planner/plan/target.h"

namespace shardplan {

enum class RecomputedLayers : uint8_t {
  kAny,
  kLeading,  // all alike; or the first n of each stage fully, with one n for all stages
  kAll,      // all alike
};

// The defaults leave the search free.
struct TargetLimits {
  std::string_view name;

  // It has a decoder of its own, and takes only degrees for it: classic layouts, whole key-value
  // heads, layers' weights and sequences that divide, and every expert split alike over tp.
  bool own_decoder = false;
  bool has_pipelines = true;
  bool has_context = true;
  bool has_experts = true;
  bool has_short_micro_batches = true;
  bool has_single_sample_micro_batches = true;  // over all ranks, out of a larger batch

  bool has_uneven_splits = true;
  bool has_local_cuts = true;
  bool has_halos = true;
  bool splits_grouped_convolutions = true;  // by their channels
  bool passes_sums = true;                  // an operator may read a pending sum

  // A parameter's layouts are those that DTensor gathers rightly.
  bool holds_dtensors = false;
  // A parameter is used in one layout. ZeRO cuts its first dimension further, over all its copies
  // or the nearest, and the parameters that it shards are at one stage.
  bool shards_first_dim = false;

  bool has_selective_recompute = true;
  RecomputedLayers recomputed_layers = RecomputedLayers::kAny;
};

TargetLimits limits_of(std::optional<Target> target);

}  // namespace shardplan
