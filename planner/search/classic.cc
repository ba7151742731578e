#include "planner/search/classic.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "device_matrix/shards.h"

namespace shardplan {
namespace {

class ClassicFilter {
 public:
  ClassicFilter(const Setting& setting, OperatorId op)
      : model_(setting.model),
        mesh_(setting.mesh),
        op_(model_.graph().operators[op]),
        rule_(model_.rules[op]),
        parts_(model_.structure.factors[op]) {}

  bool has_heads() const { return std::ranges::any_of(rule_.factors, &Factor::counts_heads); }

  bool has_weight() const { return reads_weight() && !is_needed_whole_on_both_sides(); }
  bool repeats_weight() const { return reads_weight() && is_needed_whole_on_both_sides(); }

  bool splits_heads(const Candidate& candidate) const {
    return uses_every_axis(candidate) &&
           std::ranges::all_of(candidate.targets, [&](FactorPart target) {
             const Factor& factor = rule_.factors[target.factor];
             return factor.counts_heads &&
                    splits_evenly(factor.size, candidate.layouts.strategy.factors[target.factor]);
           });
  }

  bool splits_weight(const Candidate& candidate) const {
    if (candidate.targets.empty()) return false;
    const FactorPart first = candidate.targets.front();
    if (rule_.work.kernel == Kernel::kLookup) {
      return uses_every_axis(candidate) &&
             rule_.factors[first.factor].kind == FactorKind::kLookedUp;
    }
    const auto in_weight = [&](int input) { return has_factor(rule_.inputs[input], first.factor); };
    return std::ranges::any_of(weights(), in_weight) &&
           (uses_every_axis(candidate) || shares_heads(first));
  }

  bool follows_features(const Candidate& candidate) const {
    return !candidate.targets.empty() &&
           std::ranges::all_of(candidate.targets, [&](FactorPart target) {
             return part(target).role == Role::kFeature && !part(target).needed_whole;
           });
  }

  bool splits_sequence(const Candidate& candidate) const {
    return uses_every_axis(candidate) &&
           std::ranges::all_of(candidate.targets, [&](FactorPart target) {
             return part(target).role == Role::kSequence;
           });
  }

  // Sums over tp are settled at once, except that those of several tables are added first.
  bool settles_sums(const Candidate& candidate) const {
    if ((candidate.layouts.strategy.passing & set_of(mesh_.tp)).empty()) return true;
    return std::ranges::all_of(op_.inputs, [&](TensorId input) {
      const OperatorId writer = model_.producers[input];
      return writer != kNoOperator && model_.rules[writer].work.kernel == Kernel::kLookup;
    });
  }

  std::string heads_complaint() const {
    const auto heads = std::ranges::find_if(rule_.factors, &Factor::counts_heads);
    const int64_t total = heads[0].size * heads[1].size;
    return fmt::format("tp: {} does not divide the {} heads of {}; it may be {}",
                       degree_of(mesh_, mesh_.tp), total, in_quotes(op_.name),
                       fmt::join(divisors(total), ", "));
  }

 private:
  const Part& part(FactorPart target) const { return parts_[target.factor][target.part]; }

  // The floating inputs that are parameters, or have neither batch nor sequence; but not a bias.
  std::vector<int> weights() const {
    std::vector<int> found;
    for (int input = 0; input < count(op_.inputs); ++input) {
      const std::vector<Parts>& dims = model_.structure.dims[op_.inputs[input]];
      const Tensor& tensor = model_.tensor(op_.inputs[input]);
      const bool has_tokens =
          count_role(dims, Role::kBatch) + count_role(dims, Role::kSequence) > 0;
      if (is_floating(tensor.dtype) && (tensor.kind == TensorKind::kParameter || !has_tokens) &&
          std::ranges::count(rule_.added_once, input) == 0) {
        found.push_back(input);
      }
    }
    return found;
  }

  bool reads_weight() const {
    const Kernel kernel = rule_.work.kernel;
    return (kernel == Kernel::kMatmul || kernel == Kernel::kLookup) && !weights().empty();
  }

  // Such as a router, or a projection to a latent vector that is then normalised.
  bool is_needed_whole_on_both_sides() const {
    const auto is_free_feature = [](const Part& one) {
      return one.role == Role::kFeature && !one.needed_whole;
    };
    return std::ranges::none_of(
        parts_, [&](const Parts& parts) { return std::ranges::any_of(parts, is_free_feature); });
  }

  bool uses_every_axis(const Candidate& candidate) const {
    return candidate.targets.size() == mesh_.tp.size();
  }

  // A key or value projection has no group for the second tp axis, whose devices share its heads.
  bool shares_heads(FactorPart target) const {
    const Parts& parts = parts_[target.factor];
    return target.part + 1 < count(parts) && parts[target.part + 1].needed_whole;
  }

  const Model& model_;
  const Mesh& mesh_;
  const Operator& op_;
  const Rule& rule_;
  const std::vector<Parts>& parts_;
};

}  // namespace

std::optional<std::string> mark_classic(std::vector<Candidate>& candidates, const Setting& setting,
                                        OperatorId op) {
  const ClassicFilter filter(setting, op);
  for (Candidate& candidate : candidates) {
    if (!filter.settles_sums(candidate)) continue;
    if (filter.has_heads()) {
      candidate.classic_plain = candidate.classic_sequence = filter.splits_heads(candidate);
    } else if (filter.has_weight()) {
      candidate.classic_plain = candidate.classic_sequence = filter.splits_weight(candidate);
    } else {
      const bool follows = filter.follows_features(candidate);
      const bool passes = !(candidate.layouts.strategy.passing & set_of(setting.mesh.tp)).empty();
      candidate.classic_plain = follows || candidate.targets.empty();
      candidate.classic_sequence = follows || passes || filter.splits_sequence(candidate);
    }
  }
  const bool any_plain = std::ranges::any_of(candidates, &Candidate::classic_plain);
  if (filter.has_heads() && !any_plain) return filter.heads_complaint();
  // An operator too small to split, or with no sequence, is repeated along tp.
  const bool any_sequence = std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    return candidate.classic_sequence &&
           (filter.has_weight() || filter.has_heads() || filter.splits_sequence(candidate));
  });
  for (Candidate& candidate : candidates) {
    if (!candidate.targets.empty() || !filter.settles_sums(candidate)) continue;
    candidate.classic_plain |= !any_plain;
    // A router must be able to read the gathered input that it shares with a shared expert.
    candidate.classic_sequence |= !any_sequence || filter.repeats_weight();
  }
  return std::nullopt;
}

}  // namespace shardplan
