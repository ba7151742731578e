// The patterns. Each looks back from the root, and changes it if it finds what it is after.
#pragma once

#include <string_view>

#include "planner/canonical/draft.h"
#include "planner/canonical/value.h"

namespace shardplan::rewriting {

using Pattern = void (*)(Draft& draft, Value root);

// views.cc
void simplify_view(Draft& draft, Value root);

// `x` in another shape, or with its last two dimensions swapped. These undo a view rather than add
// to it; an operator that they add is named for `role`.
Value reshaped(Draft& draft, std::string_view role, Value x, const Shape& shape);
Value flipped(Draft& draft, std::string_view role, Value x);

// rows.cc
void unflatten_rows(Draft& draft, Value root);

// loss.cc
void fuse_loss_cast(Draft& draft, Value root);

// attention.cc
void fuse_attention(Draft& draft, Value root);
void group_heads(Draft& draft, Value root);
void narrow_mask(Draft& draft, Value root);

// rms_norm.cc
void fuse_rms_norm(Draft& draft, Value root);
void fuse_norm_cast(Draft& draft, Value root);
void fuse_norm_weight(Draft& draft, Value root);

// rotate.cc, gelu.cc, experts.cc
void fuse_rotate(Draft& draft, Value root);
void fuse_gelu(Draft& draft, Value root);
void fuse_experts(Draft& draft, Value root);

// exported.cc, and the last in gelu.cc
void fuse_inverse_root(Draft& draft, Value root);
void fuse_divided_norm(Draft& draft, Value root);
void fuse_layer_norm(Draft& draft, Value root);
void fuse_linear(Draft& draft, Value root);
void fuse_silu(Draft& draft, Value root);
void unstack_transpose(Draft& draft, Value root);
void fuse_operand_scales(Draft& draft, Value root);
void fuse_exported_gelu(Draft& draft, Value root);

// duplicates.cc: a sweep of its own.
void merge_duplicates(Draft& draft);

}  // namespace shardplan::rewriting
