#include "planner/search/objective.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/hash.h"
#include "planner/solver/solve.h"

namespace shardplan {
namespace {

// Costs are whole tenths of a nanosecond, or coarser if their sum would come near the solver's
// limit.
constexpr double kFinestUnit = 1e-10;
constexpr double kMostUnits = 1e16;
constexpr double kMostBytes = 0x1p59;

// Under a memory limit the last fraction of a percent is slow to prove and below the model's error.
constexpr double kToleratedGap = 0.002;
constexpr int64_t kWorkPerNode = 100'000;
constexpr int64_t kMostWorkPerSolve = kMaxSearchWork / 10;
constexpr uint64_t kRandomCosts = 1000;

// Of writing a problem, which the solver does not count.
constexpr int64_t kWritingWorkPerNode = 1500;
constexpr int64_t kWritingWorkPerEntry = 40;

using Options = std::vector<int>;

template <typename Option, typename Allows>
Options options_where(const std::vector<Option>& options, Allows allows) {
  Options kept;
  for (int index = 0; index < count(options); ++index) {
    if (allows(options[index])) kept.push_back(index);
  }
  return kept;
}

Options allowed_storage(const std::vector<StorageOption>& options, const Restriction& restriction) {
  const auto in_family = [&](const StorageOption& option) {
    return option.classic || !restriction.classic_storage;
  };
  const auto miss = [&](const StorageOption& option) {
    constexpr int kAboveAnyShortfall = 4;
    const int shortfall = restriction.zero.value_or(option.storage.zero) - option.storage.zero;
    return in_family(option) && shortfall >= 0 ? shortfall : kAboveAnyShortfall;
  };
  const int least = miss(*std::ranges::min_element(options, {}, miss));
  return options_where(options, [&](const StorageOption& option) {
    return in_family(option) && miss(option) == least;
  });
}

std::vector<Options> allowed_options(const Space& space, const Restriction& restriction) {
  std::vector<Options> allowed;
  allowed.reserve(space.nodes.size());
  for (const std::vector<Candidate>& candidates : space.candidates.by_operator) {
    allowed.push_back(options_where(candidates, [&](const Candidate& candidate) {
      return !restriction.classic_tp ||
             (candidate.classic_plain && restriction.sequence_parallel != true) ||
             (candidate.classic_sequence && restriction.sequence_parallel != false);
    }));
  }
  for (const std::vector<Delivery>& deliveries : space.deliveries) {
    allowed.push_back(options_where(deliveries, [&](const Delivery& delivery) {
      return !delivery.regather || !restriction.classic_storage;
    }));
  }
  for (const std::vector<StorageOption>& options : space.storage) {
    allowed.push_back(allowed_storage(options, restriction));
  }
  return allowed;
}

int64_t usage_of(const SpaceNode& node, int option, const Objective& objective) {
  const int64_t bytes = node.usages[option][objective.recompute];
  if (!node.per_sample) return bytes;
  const double held = static_cast<double>(bytes) / static_cast<double>(objective.divided_by) *
                      (node.in_layers ? objective.in_flight : 1);
  return static_cast<int64_t>(std::min(held, kMostBytes));
}

double unit_for(const Space& space, const Objective& objective) {
  const double most = (space.most_seconds * static_cast<double>(objective.divided_by)) +
                      (objective.byte_price * objective.in_flight * space.most_bytes);
  return std::max(kFinestUnit, most / kMostUnits);
}

class ProblemWriter {
 public:
  ProblemWriter(const Space& space, const Objective& objective, const std::vector<Options>& allowed)
      : space_(space),
        objective_(objective),
        allowed_(allowed),
        unit_(unit_for(space, objective)) {}

  double unit() const { return unit_; }

  solver::Problem write(const std::stop_token& stop) const {
    solver::Problem problem = {.usage_limit = objective_.usage_limit};
    problem.nodes.reserve(space_.nodes.size());
    problem.edges.reserve(space_.edges.size());
    problem.tables.reserve(space_.edges.size());
    for (int node = 0; node < count(space_.nodes); ++node) {
      throw_if_stopped(stop);
      problem.nodes.push_back(write_node(node));
    }
    for (const SpaceEdge& edge : space_.edges) {
      throw_if_stopped(stop);
      solver::add_edge(problem, edge.from, edge.to, write_table(edge));
    }
    return problem;
  }

 private:
  solver::Cost cost_of(const Price& price, int64_t bytes) const {
    if (std::isinf(price.foreground)) return solver::kForbidden;
    if (objective_.seed) return 0;
    const auto more = static_cast<double>(objective_.divided_by - 1);
    const double seconds =
        price.foreground + (more * price.foreground_overhead) +
        (objective_.recompute == Recompute::kFull ? price.again : 0) +
        (objective_.background_weight * (price.background + (more * price.background_overhead)));
    return static_cast<solver::Cost>(((objective_.time_weight * seconds) +
                                      (objective_.byte_price * static_cast<double>(bytes))) /
                                     unit_);
  }

  solver::Node write_node(int index) const {
    const SpaceNode& node = space_.nodes[index];
    solver::Node written = {.live = {node.segment, space_.segments}};
    written.costs.reserve(allowed_[index].size());
    written.usages.reserve(allowed_[index].size());
    for (const int option : allowed_[index]) {
      const int64_t bytes = usage_of(node, option, objective_);
      written.usages.push_back(bytes);
      written.costs.push_back(
          objective_.seed
              ? static_cast<solver::Cost>(mix(mix(*objective_.seed, index), option) % kRandomCosts)
              : cost_of(node.prices[option], bytes));
    }
    return written;
  }

  std::vector<solver::Cost> write_table(const SpaceEdge& edge) const {
    const size_t columns = space_.nodes[edge.to].prices.size();
    std::vector<solver::Cost> written;
    written.reserve(allowed_[edge.from].size() * allowed_[edge.to].size());
    for (const int row : allowed_[edge.from]) {
      for (const int column : allowed_[edge.to]) {
        written.push_back(cost_of(edge.prices[(row * columns) + column], 0));
      }
    }
    return written;
  }

  const Space& space_;
  const Objective& objective_;
  const std::vector<Options>& allowed_;
  double unit_;
};

}  // namespace

std::optional<Optimum> optimize(const Space& space, const Restriction& restriction,
                                const Objective& objective, Effort& effort) {
  effort.spend((kWritingWorkPerNode * count(space.nodes)) + (kWritingWorkPerEntry * space.entries));
  const std::vector<Options> allowed = allowed_options(space, restriction);
  if (std::ranges::any_of(allowed, &Options::empty)) return std::nullopt;
  const ProblemWriter writer(space, objective, allowed);
  const solver::Solution solution =
      solver::solve(writer.write(effort.stop()),
                    {.work_budget = std::min(kWorkPerNode * count(space.nodes), kMostWorkPerSolve),
                     .tolerated_gap = objective.usage_limit ? kToleratedGap : 0,
                     .threads = 1,  // settings are what runs in parallel
                     .stop = effort.stop()});
  effort.spend(solution.work);
  if (solution.choices.empty()) return std::nullopt;
  Optimum optimum = {.least_seconds = static_cast<double>(solution.lower_bound) * writer.unit(),
                     .usage = solution.peak_usage,
                     .proof = {.cost = static_cast<int64_t>(solution.cost),
                               .lower_bound = static_cast<int64_t>(solution.lower_bound),
                               .seconds_per_unit = writer.unit() / objective.time_weight,
                               .classic_only = restriction.classic_storage,
                               .traffic_weight = objective.background_weight,
                               .seconds_per_byte = objective.byte_price / objective.time_weight,
                               .usage_limit = objective.usage_limit}};
  for (int node = 0; node < count(allowed); ++node) {
    optimum.picks.push_back(allowed[node][solution.choices[node]]);
  }
  return optimum;
}

solver::Problem problem_of(const Space& space, const Restriction& restriction,
                           const Objective& objective) {
  const std::vector<Options> allowed = allowed_options(space, restriction);
  return ProblemWriter(space, objective, allowed).write({});
}

int64_t least_usage(const Space& space, const Restriction& restriction,
                    const Objective& objective) {
  const std::vector<Options> allowed = allowed_options(space, restriction);
  int64_t bytes = 0;
  for (int index = 0; index < count(allowed); ++index) {
    const auto usage = [&](int option) { return usage_of(space.nodes[index], option, objective); };
    if (!allowed[index].empty()) bytes += usage(std::ranges::min(allowed[index], {}, usage));
  }
  return bytes;
}

double recomputation_price(const Space& space, const std::vector<int>& picks, int64_t divided_by) {
  double seconds = 0;
  int64_t freed = 0;
  for (int index = 0; index < count(picks); ++index) {
    const SpaceNode& node = space.nodes[index];
    seconds += node.prices[picks[index]].again;
    freed += node.usages[picks[index]].selective - node.usages[picks[index]].full;
  }
  for (const SpaceEdge& edge : space.edges) {
    const size_t columns = space.nodes[edge.to].prices.size();
    seconds += edge.prices[(picks[edge.from] * columns) + picks[edge.to]].again;
  }
  return freed > 0 ? seconds * static_cast<double>(divided_by) / static_cast<double>(freed) : 0;
}

}  // namespace shardplan
