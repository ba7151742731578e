#include "planner/canonical/canonical.h"

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "planner/canonical/patterns.h"

namespace shardplan {
namespace rewriting {
namespace {

// In this order on each operator, so that one may refine what an earlier one made of it.
constexpr std::array kFusions = {simplify_view, fuse_attention, group_heads,      narrow_mask,
                                 fuse_rms_norm, fuse_norm_cast, fuse_norm_weight, fuse_rotate,
                                 fuse_gelu,     fuse_experts,   fuse_loss_cast};

constexpr std::array kExportFusions = {fuse_inverse_root,   fuse_divided_norm, fuse_layer_norm,
                                       fuse_linear,         fuse_silu,         unstack_transpose,
                                       fuse_operand_scales, fuse_exported_gelu};

void apply_patterns(Draft& draft, std::span<const Pattern> patterns) {
  draft.sweep([&](TensorId output) {
    for (const Pattern pattern : patterns) {
      if (draft.writer(output) != nullptr) pattern(draft, Value(draft, output));
    }
  });
}

// A sweep carries a change through all that follows it, so depth does not add rounds.
Graph rewritten(const Graph& graph, std::span<const Pattern> fusions, const std::stop_token& stop) {
  Draft draft(graph, stop);
  for (int64_t seen = -1; std::exchange(seen, draft.changes()) != draft.changes();) {
    apply_patterns(draft, std::array{unflatten_rows});
    apply_patterns(draft, fusions);
    merge_duplicates(draft);
  }
  return draft.finish();
}

}  // namespace
}  // namespace rewriting

Graph canonical(const Graph& graph, const std::stop_token& stop) {
  return rewriting::rewritten(graph, rewriting::kFusions, stop);
}

Graph canonical_of_export(const Graph& graph, const std::stop_token& stop) {
  std::vector<rewriting::Pattern> all(rewriting::kFusions.begin(), rewriting::kFusions.end());
  all.insert(all.end(), rewriting::kExportFusions.begin(), rewriting::kExportFusions.end());
  return rewriting::rewritten(graph, all, stop);
}

}  // namespace shardplan
