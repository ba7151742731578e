#include "planner/search/candidates.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/search/classic.h"
#include "planner/search/target_candidates.h"

namespace shardplan {
namespace {

// Under a causal mask, late queries have the most to do. So cp deals the sequence out in up to this
// many rounds, as long as a stripe stays long enough for a kernel of its own.
constexpr int64_t kMostStripes = 32;
constexpr int64_t kShortestStripe = 512;

int64_t stripes_for(const Setting& setting) {
  const Mesh& mesh = setting.mesh;
  const auto is_causal = [](const Rule& rule) { return rule.work.rising_along.has_value(); };
  const auto causal = std::ranges::find_if(setting.model.rules, is_causal);
  if (mesh.cp.empty() || causal == setting.model.rules.end()) return 1;
  const int64_t length = causal->factors[causal->work.rising_along.value_or(0)].size;
  const int64_t cp = degree_of(mesh, mesh.cp);
  int64_t stripes = 1;
  while (stripes < kMostStripes && length % (2 * stripes * cp * degree_of(mesh, mesh.tp)) == 0 &&
         (stripes == 1 || length / (2 * stripes * cp) >= kShortestStripe)) {
    stripes *= 2;
  }
  return stripes;
}

// A cut, and where it goes.
struct Assignment {
  Cut cut;
  FactorPart target;
};

// Cutting a later part takes local cuts for what is left of the earlier ones, which must be exact.
std::optional<Cuts> factor_cuts(const Parts& parts, FactorId factor,
                                const std::vector<Assignment>& assignments) {
  Cuts cuts;
  int64_t length = 1;
  for (int part = 0; part < count(parts); ++part) {
    int64_t left = parts[part].size;
    for (const Assignment& assignment : assignments) {
      if (assignment.target != FactorPart{factor, part}) continue;
      cuts.push_back(assignment.cut);
      left = left % assignment.cut.parts == 0 ? left / assignment.cut.parts : 0;
    }
    const bool cut_later = std::ranges::any_of(assignments, [&](const Assignment& assignment) {
      return assignment.target.factor == factor && assignment.target.part > part;
    });
    if (left == 0 && (cut_later || part > 0)) return std::nullopt;
    if (cut_later) cuts.push_back({.parts = left});
    length *= parts[part].size;
  }
  normalize(cuts);
  for (const Cut& cut : cuts) {
    if (cut.parts > length) return std::nullopt;
    length = ceil_div(length, cut.parts);
  }
  return cuts;
}

class CandidateFinder {
 public:
  CandidateFinder(const Setting& setting, OperatorId op, int64_t stripes)
      : mesh_(setting.mesh),
        stripes_(stripes),
        rule_(setting.model.rules[op]),
        parts_(setting.model.structure.factors[op]) {}

  std::vector<Candidate> find() && {
    give_role(mesh_.dp, Role::kBatch, 1);
    give_experts();
    const std::vector<Assignment> without_cp = given_;
    give_role(mesh_.cp, Role::kSequence, stripes_);
    if (count(given_) == count(without_cp)) give_role(mesh_.cp, Role::kSequence, 1);
    add_each_use_of_tp();
    // All-to-alls can trade a part of the sequence for a part of the heads.
    const auto heads = std::ranges::find_if(rule_.factors, &Factor::counts_heads);
    if (!mesh_.cp.empty() && heads != rule_.factors.end() && heads->size > 1) {
      given_ = without_cp;
      cp_on_heads_ = static_cast<FactorId>(heads - rule_.factors.begin());
      add_each_use_of_tp();
    }
    return std::move(found_);
  }

 private:
  void add_each_use_of_tp() {
    add({});
    for (FactorId factor = 0; factor < count(parts_) && !mesh_.tp.empty(); ++factor) {
      for (int part = 0; part < count(parts_[factor]); ++part) {
        if (is_worth_cutting({factor, part})) extend({{factor, part}});
      }
    }
  }

  void give_experts() {
    const auto experts = std::ranges::find_if(rule_.factors, &Factor::counts_experts);
    if (!mesh_.ep || experts == rule_.factors.end()) return;
    given_.push_back({cut_along(mesh_.matrix, *mesh_.ep),
                      {static_cast<FactorId>(experts - rule_.factors.begin()), 0}});
  }

  // A windowed factor is cut through its window's output.
  bool can_cut(FactorId factor) const {
    const FactorKind kind = rule_.factors[factor].kind;
    return kind != FactorKind::kWhole && kind != FactorKind::kWindowed;
  }

  bool is_worth_cutting(FactorPart target) const {
    if (!can_cut(target.factor)) return false;
    const Part& part = parts_[target.factor][target.part];
    if (part.role == Role::kBatch) return count_role(parts_, Role::kSequence) == 0;
    return target.part == 0 || part.role != Role::kFeature || !part.needed_whole;
  }

  // Gives the axes to the first part with the role that can take them, in every candidate.
  void give_role(const std::vector<AxisId>& axes, Role role, int64_t stripes) {
    for (FactorId factor = 0; factor < count(parts_) && !axes.empty(); ++factor) {
      const Parts& parts = parts_[factor];
      const auto part = std::ranges::find(parts, role, &Part::role);
      if (part == parts.end() || !can_cut(factor)) continue;
      std::vector<Assignment> assignments = given_;
      const FactorPart target = {factor, static_cast<int>(part - parts.begin())};
      if (stripes > 1) {
        if (part->size % (stripes * degree_of(mesh_, axes)) != 0) continue;
        assignments.push_back({{.parts = stripes}, target});
      }
      for (const AxisId axis : axes) assignments.push_back({cut_along(mesh_.matrix, axis), target});
      if (!layouts_with(assignments)) continue;
      given_ = std::move(assignments);
      return;
    }
  }

  // The next part of the same factor, or the next factor of a dimension that has this one.
  std::optional<FactorPart> after(FactorPart target) const {
    if (target.part + 1 < count(parts_[target.factor]))
      return FactorPart{target.factor, target.part + 1};
    for (const Dims& dims : rule_.outputs) {
      for (const Dim& dim : dims) {
        const auto factor = std::ranges::find(dim, target.factor);
        if (dim.end() - factor > 1 && !parts_[factor[1]].empty()) return FactorPart{factor[1], 0};
      }
    }
    return std::nullopt;
  }

  void extend(std::vector<FactorPart> targets) {
    add(targets);
    if (targets.size() == mesh_.tp.size()) return;
    const std::optional<FactorPart> next = after(targets.back());
    targets.push_back(targets.back());
    extend(targets);
    if (!next || !is_worth_cutting(*next)) return;
    targets.back() = *next;
    extend(targets);
  }

  std::optional<OperatorLayouts> layouts_with(const std::vector<Assignment>& assignments) const {
    Strategy strategy;
    for (FactorId factor = 0; factor < count(parts_); ++factor) {
      std::optional<Cuts> cuts = factor_cuts(parts_[factor], factor, assignments);
      if (!cuts) return std::nullopt;
      strategy.factors.push_back(std::move(*cuts));
    }
    return layouts_for(rule_, std::move(strategy));
  }

  void add(const std::vector<FactorPart>& targets) {
    std::vector<Assignment> assignments = given_;
    for (int axis = 0; axis < count(targets); ++axis) {
      assignments.push_back({cut_along(mesh_.matrix, mesh_.tp[axis]), targets[axis]});
    }
    if (cp_on_heads_)
      assignments.push_back({cut_along(mesh_.matrix, mesh_.cp[0]), {*cp_on_heads_, 0}});
    std::optional<OperatorLayouts> layouts = layouts_with(assignments);
    if (!layouts) return;
    if (cp_on_heads_ && !splits_evenly(rule_.factors[*cp_on_heads_].size,
                                       layouts->strategy.factors[*cp_on_heads_])) {
      return;
    }
    const auto same = [&](const Candidate& known) {
      return known.layouts.strategy == layouts->strategy;
    };
    if (std::ranges::none_of(found_, same)) found_.push_back({std::move(*layouts), targets});
  }

  const Mesh& mesh_;
  int64_t stripes_;
  const Rule& rule_;
  const std::vector<Parts>& parts_;
  std::vector<Assignment> given_;  // the dp and cp axes
  std::optional<FactorId> cp_on_heads_;
  std::vector<Candidate> found_;
};

// Lets a sum stay pending through a cheap linear operator, where its inputs can arrive so.
void add_passing(std::vector<Candidate>& candidates, const Model& model, OperatorId op,
                 const std::vector<AxisSet>& may_be_pending) {
  const Rule& rule = model.rules[op];
  if (rule.work.kernel != Kernel::kView && rule.work.kernel != Kernel::kStreaming) return;
  const int splitting = count(candidates);
  for (int set = 0; set < count(rule.linear_sets); ++set) {
    const std::vector<TensorId>& inputs = model.graph().operators[op].inputs;
    AxisSet arriving = may_be_pending[inputs[rule.linear_sets[set].front()]];
    for (const int input : rule.linear_sets[set])
      arriving = arriving & may_be_pending[inputs[input]];
    for (int index = 0; index < splitting && !arriving.empty(); ++index) {
      Strategy strategy = candidates[index].layouts.strategy;
      strategy.passing = arriving - split_axes(strategy);
      strategy.linear_set = set;
      if (strategy.passing.empty()) continue;
      if (std::optional<OperatorLayouts> layouts = layouts_for(rule, std::move(strategy))) {
        candidates.push_back({std::move(*layouts), candidates[index].targets});
      }
    }
  }
}

// Returns whether any output is pinned.
bool keep_pinned(std::vector<Candidate>& candidates, const Setting& setting, OperatorId op,
                 const PinnedLayouts& pinned) {
  const std::vector<TensorId>& outputs = setting.model.graph().operators[op].outputs;
  bool any = false;
  for (int output = 0; output < count(outputs); ++output) {
    const std::optional<Layout>& wanted = pinned[outputs[output]];
    if (!wanted) continue;
    any = true;
    std::set<std::string> possible;
    std::erase_if(candidates, [&](const Candidate& candidate) {
      possible.insert(to_text(candidate.layouts.outputs[output].value, setting.mesh.matrix));
      return candidate.layouts.outputs[output].value != *wanted;
    });
    if (!candidates.empty()) continue;
    refuse("pin: on the mesh {}, {} cannot come out as {}, only as {}",
           to_text(setting.mesh.matrix), in_quotes(setting.model.tensor(outputs[output]).name),
           to_text(*wanted, setting.mesh.matrix), fmt::join(possible, " or "));
  }
  return any;
}

}  // namespace

Candidates candidates_for(const Setting& setting, const PinnedLayouts& pinned, bool classic_tp,
                          const TargetLimits& limits, const std::stop_token& stop) {
  const Model& model = setting.model;
  const int64_t stripes = limits.has_local_cuts ? stripes_for(setting) : 1;
  Candidates all;
  std::vector<AxisSet> may_be_pending(model.tensor_count());
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    throw_if_stopped(stop);
    std::vector<Candidate> candidates = CandidateFinder(setting, op, stripes).find();
    add_passing(candidates, model, op, may_be_pending);
    keep_runnable(candidates, setting, op, limits);
    if (keep_pinned(candidates, setting, op, pinned)) {
      for (Candidate& candidate : candidates) {
        candidate.classic_plain = candidate.classic_sequence = true;
      }
    } else if (auto why_not = mark_classic(candidates, setting, op);
               why_not && !all.why_not_classic) {
      if (classic_tp) throw BadInput(*why_not);
      all.why_not_classic = std::move(why_not);
    }
    if (limits.shards_first_dim) let_tied_weights_stay_whole(candidates, model, op);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return classic_tp && !candidate.classic_plain && !candidate.classic_sequence;
    });
    if (limits.own_decoder) check_weights_divide(candidates, setting, op, limits);
    for (const Candidate& candidate : candidates) {
      for (const TensorId output : model.graph().operators[op].outputs) {
        may_be_pending[output] |= candidate.layouts.outputs[0].value.pending;
      }
    }
    all.by_operator.push_back(std::move(candidates));
  }
  return all;
}

}  // namespace shardplan
