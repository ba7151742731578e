#include "planner/search/target_limits.h"

namespace shardplan {

// docs/frontends.md says the same in words.
TargetLimits limits_of(std::optional<Target> target) {
  if (!target) return {};
  const std::string_view name = target_name(*target);
  switch (*target) {
    case Target::kTorch:
      return {.name = name, .holds_dtensors = true};
    case Target::kJax:
      return {.name = name,
              .has_pipelines = false,
              .has_experts = false,
              .has_short_micro_batches = false,
              .has_single_sample_micro_batches = false,
              .has_uneven_splits = false,
              .has_local_cuts = false};
    case Target::kMindSpore:
      return {.name = name,
              .has_context = false,
              .has_experts = false,
              .has_short_micro_batches = false,
              .has_uneven_splits = false,
              .has_local_cuts = false,
              .has_halos = false,
              .splits_grouped_convolutions = false,
              .passes_sums = false,
              .shards_first_dim = true};
    case Target::kMegatron:
      return {.name = name,
              .own_decoder = true,
              .has_short_micro_batches = false,
              .recomputed_layers = RecomputedLayers::kLeading};
    case Target::kTorchtitan:
      return {.name = name,
              .own_decoder = true,
              .has_short_micro_batches = false,
              .has_selective_recompute = false,
              .recomputed_layers = RecomputedLayers::kAll};
  }
  return {};
}

}  // namespace shardplan
