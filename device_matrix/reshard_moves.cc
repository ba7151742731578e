#include "device_matrix/reshard_moves.h"

#include <algorithm>
#include <optional>

#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// How many leading cuts agree, not counting a local cut at their end.
int agreed_cuts(const Cuts& current, const Cuts& target) {
  auto agreed = static_cast<int>(std::ranges::mismatch(current, target).in1 - current.begin());
  if (agreed > 0 && current[agreed - 1].is_local()) --agreed;
  return agreed;
}

class MoveFinder {
 public:
  MoveFinder(const Layout& current, const Layout& target, const Shape& shape, Move& scratch,
             const MoveVisitor& visit)
      : current_(current),
        target_(target),
        shape_(shape),
        free_dim_(longest_free_dim()),
        move_(scratch),
        visit_(visit) {}

  void find() && {
    const AxisSet idle = split_axes(target_) - split_axes(current_) - current_.pending;
    add_slices(idle);
    // A slice into place is free and shrinks all that follows, so nothing else need be tried.
    if (found_) return;
    add_reductions();
    for (int dim = 0; dim < count(shape_); ++dim) add_removals(dim);
    add_permute();
    add_parking(StepKind::kSlice, idle);
    if (found_) return;
    move_.to = target_;
    emit(StepKind::kMask, target_.pending - current_.pending);
  }

 private:
  // The move's layout, for the caller to change and then emit.
  Layout& start() { return move_.to = current_; }

  void emit(StepKind kind, AxisSet axes, bool detour = false) {
    move_.kind = kind;
    move_.axes = axes;
    move_.detour = detour;
    found_ = true;
    visit_(move_);
  }

  int agreed(int dim) const { return agreed_cuts(current_.dims[dim], target_.dims[dim]); }

  // The cuts that the target has next on `dim`, as far as they use only `axes`.
  Cuts next_in_place(int dim, AxisSet axes) const {
    const Cuts& wanted = target_.dims[dim];
    if (agreed(dim) < count(current_.dims[dim])) return {};
    const auto first = wanted.begin() + agreed(dim);
    Cuts next(first, std::find_if(first, wanted.end(), [&](const Cut& cut) {
                return !cut.is_local() && !axes.contains(cut.axis);
              }));
    normalize(next);
    return next;
  }

  void append(int dim, const Cuts& cuts) {
    move_.to.dims[dim].insert(move_.to.dims[dim].end(), cuts.begin(), cuts.end());
    move_.to.pending = move_.to.pending - split_axes(cuts);
  }

  void add_split(StepKind kind, int dim, const Cuts& cuts, bool detour) {
    start();
    append(dim, cuts);
    emit(kind, split_axes(cuts), detour);
  }

  // Of the dimensions that neither layout cuts, any is as good as another, so the longest serves.
  int longest_free_dim() const {
    int longest = -1;
    for (int dim = 0; dim < count(shape_); ++dim) {
      if (is_free(dim) && (longest < 0 || shape_[dim] > shape_[longest])) longest = dim;
    }
    return longest;
  }

  bool is_free(int dim) const { return current_.dims[dim].empty() && target_.dims[dim].empty(); }

  bool has_room(int dim, const Cuts& cuts) const {
    return (!is_free(dim) || dim == free_dim_) &&
           largest_shard_length(shape_[dim], current_.dims[dim]) >= parts_of(cuts);
  }

  void add_slices(AxisSet idle) {
    if (idle.empty()) return;
    start();
    for (int dim = 0; dim < count(shape_); ++dim) append(dim, next_in_place(dim, idle));
    const AxisSet sliced = split_axes(move_.to) & idle;
    if (!sliced.empty()) emit(StepKind::kSlice, sliced);
  }

  // Splits a dimension, for now, along one of `axes` that the target has somewhere else.
  void add_parking(StepKind kind, AxisSet axes) {
    for (const Cuts& wanted : target_.dims) {
      for (const Cut& cut : wanted) {
        if (cut.is_local() || !axes.contains(cut.axis)) continue;
        for (int dim = 0; dim < count(shape_); ++dim) {
          if (has_room(dim, {cut})) add_split(kind, dim, {cut}, true);
        }
      }
    }
  }

  void add_reductions() {
    const AxisSet due = current_.pending - target_.pending;
    if (due.empty()) return;
    for (int dim = 0; dim < count(shape_); ++dim) {
      const Cuts next = next_in_place(dim, due);
      if (!next.empty()) add_split(StepKind::kReduceScatter, dim, next, false);
    }
    const auto all_reduce = [&](AxisSet axes) {
      start().pending = current_.pending - axes;
      emit(StepKind::kAllReduce, axes);
    };
    const AxisSet to_copies = due - split_axes(target_);
    all_reduce(due);
    if (!to_copies.empty() && to_copies != due) all_reduce(to_copies);
    add_parking(StepKind::kReduceScatter, due);
  }

  // Takes each run of minor cuts off `dim`: to gather it, or to put it on another dimension.
  void add_removals(int dim) {
    const Cuts& cuts = current_.dims[dim];
    Cuts taken;
    for (int index = count(cuts) - 1; index >= agreed(dim); --index) {
      if (cuts[index].is_local()) continue;
      taken.insert(taken.begin(), cuts[index]);
      const AxisSet axes = split_axes(taken);
      const auto take = [&] {
        start().dims[dim].resize(index);
        normalize(move_.to.dims[dim]);
      };
      for (int other = 0; other < count(shape_); ++other) {
        if (other == dim) continue;
        const Cuts next = next_in_place(other, axes);
        const bool in_place = split_axes(next) == axes;
        if (!in_place && !has_room(other, taken)) continue;
        take();
        append(other, in_place ? next : taken);
        emit(StepKind::kAllToAll, axes, !in_place);
      }
      take();
      emit(StepKind::kAllGather, axes);
    }
  }

  // The target's cuts for `dim`, followed by enough of `spare` to give today's shards.
  std::optional<Cuts> permuted_cuts(int dim, Cuts& spare) const {
    const Cuts& cuts = current_.dims[dim];
    Cuts wanted = target_.dims[dim];
    const auto has_local_tail = [&](const Cuts& list) {
      return std::any_of(list.begin() + agreed(dim), list.end(), std::mem_fn(&Cut::is_local));
    };
    if (has_local_tail(cuts) || has_local_tail(wanted)) return std::nullopt;
    for (auto cut = spare.begin(); cut != spare.end();) {
      if (parts_of(cuts) % (parts_of(wanted) * cut->parts) != 0) {
        ++cut;
        continue;
      }
      wanted.push_back(*cut);
      cut = spare.erase(cut);
    }
    if (!same_shards(cuts, wanted, shape_[dim])) return std::nullopt;
    return wanted;
  }

  // One exchange of whole shards, after which only gathers are left.
  void add_permute() {
    const AxisSet wanted = split_axes(target_);
    if (!(wanted & current_.pending).empty()) return;
    Cuts spare;
    bool in_place = true;
    for (int dim = 0; dim < count(shape_); ++dim) {
      in_place = in_place && agreed(dim) == count(target_.dims[dim]);
      std::ranges::copy_if(current_.dims[dim], std::back_inserter(spare), [&](const Cut& cut) {
        return !cut.is_local() && !wanted.contains(cut.axis);
      });
    }
    if (in_place) return;
    AxisSet axes;
    start();
    for (int dim = 0; dim < count(shape_); ++dim) {
      std::optional<Cuts> cuts = permuted_cuts(dim, spare);
      if (!cuts) return;
      const int fixed = agreed_cuts(current_.dims[dim], *cuts);
      axes |= split_axes(Cuts(cuts->begin() + fixed, cuts->end())) |
              split_axes(Cuts(current_.dims[dim].begin() + fixed, current_.dims[dim].end()));
      move_.to.dims[dim] = *cuts;
    }
    emit(StepKind::kPermute, axes);
  }

  const Layout& current_;
  const Layout& target_;
  const Shape& shape_;
  int free_dim_;
  Move& move_;
  const MoveVisitor& visit_;
  bool found_ = false;
};

}  // namespace

std::vector<Move> moves_toward(const Layout& current, const Layout& target, const Shape& shape) {
  std::vector<Move> moves;
  Move scratch;
  visit_moves_toward(current, target, shape, scratch,
                     [&](const Move& move) { moves.push_back(move); });
  return moves;
}

void visit_moves_toward(const Layout& current, const Layout& target, const Shape& shape,
                        Move& scratch, const MoveVisitor& visit) {
  MoveFinder(current, target, shape, scratch, visit).find();
}

}  // namespace shardplan
