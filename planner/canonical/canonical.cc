#include "planner/canonical/canonical.h"

#include <array>
#include <span>
#include <utility>

#include "planner/canonical/patterns.h"

namespace shardplan {
namespace rewriting {
namespace {

// In this order on each operator, so that one may refine what an earlier one made of it.
constexpr std::array kFusions = {simplify_view, fuse_attention, group_heads,      narrow_mask,
                                 fuse_rms_norm, fuse_norm_cast, fuse_norm_weight, fuse_rotate,
                                 fuse_gelu,     fuse_experts,   fuse_loss_cast};

void apply_patterns(Draft& draft, std::span<const Pattern> patterns) {
  draft.sweep([&](TensorId output) {
    for (const Pattern pattern : patterns) {
      if (draft.writer(output) != nullptr) pattern(draft, Value(draft, output));
    }
  });
}

}  // namespace
}  // namespace rewriting

// A sweep carries a change through all that follows it, so depth does not add rounds.
Graph canonical(const Graph& graph, const std::stop_token& stop) {
  rewriting::Draft draft(graph, stop);
  for (int64_t seen = -1; std::exchange(seen, draft.changes()) != draft.changes();) {
    rewriting::apply_patterns(draft, std::array{rewriting::unflatten_rows});
    rewriting::apply_patterns(draft, rewriting::kFusions);
    rewriting::merge_duplicates(draft);
  }
  return draft.finish();
}

}  // namespace shardplan
