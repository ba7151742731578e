#include "planner/search/setting_search.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <ranges>

#include "base/errors.h"
#include "base/hash.h"
#include "planner/cost/schedule.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

// A gigabyte outweighs a quarter of an hour, so time only breaks ties.
constexpr Objective kLeanest = {.time_weight = 1e-3, .byte_price = 1e-9};

// The solver's memory is a sum and the ledger's is exact. The limit is corrected this many times.
constexpr int kLimitCorrections = 3;

constexpr int64_t kTableWorkPerNode = 6000;
constexpr int64_t kTableWorkPerEntry = 300;
constexpr int64_t kLedgerWorkPerNode = 1500;

template <typename Value>
Value drawn_from(const std::vector<Value>& values, uint64_t draw) {
  return values[draw % values.size()];
}

// Classic tp splits the weights itself, so without a shard axis it leaves ZeRO nothing to split
// over.
std::optional<int> required_zero(const Subject& subject, const Mesh& mesh) {
  if (subject.pins.zero && subject.classic_tp && mesh.shard.empty()) return 0;
  return subject.pins.zero;
}

bool recomputes_as_one(const Model& model) {
  const auto segments = std::views::iota(0, count(model.folded.segments));
  return std::ranges::count_if(segments, std::bind_front(is_recomputable, std::cref(model))) == 1;
}

// Over the positions of a pipeline with equal stages. Virtual stages only add to it.
double mean_in_flight(int64_t pp, int64_t micro_batches) {
  int64_t sum = 0;
  for (int64_t stage = 0; stage < pp; ++stage) sum += in_flight({pp, 1, micro_batches}, stage);
  return static_cast<double>(sum) / static_cast<double>(pp);
}

// Megatron keeps a matmul's input as the sequence shard that it was gathered from.
void regather_matmul_inputs(Choices& choices, const Model& model) {
  for (int site = 0; site < count(model.uses); ++site) {
    const UseSite& use = model.uses[site];
    choices.uses[site].regather =
        model.producers[use.tensor] != kNoOperator &&
        model.rules[use.readers.front().op].work.kernel == Kernel::kMatmul &&
        origin_of(model, choices, use.tensor).value.pending.empty();
  }
}

}  // namespace

SettingSearch::SettingSearch(const Subject& subject, Setting setting, Effort& effort)
    : subject_(subject),
      setting_(std::make_shared<const Setting>(std::move(setting))),
      pricer_(*setting_, effort.stop()),
      space_(build_space(pricer_, pinned_layouts(subject, *setting_), subject.classic_tp,
                         subject.limits)),
      pinned_{.classic_tp = subject.classic_tp,
              .sequence_parallel = subject.pins.sequence_parallel,
              .zero = required_zero(subject, setting_->mesh)},
      stager_(subject, setting_, effort),
      effort_(effort) {
  effort_.spend((kTableWorkPerNode * count(space_.nodes)) + (kTableWorkPerEntry * space_.entries));
}

double SettingSearch::least_seconds_per_sample() const {
  const Objective objective = {.background_weight = 0,
                               .recompute = subject_.pins.recompute.value_or(Recompute::kNone)};
  const std::optional<Optimum> fastest = optimize(space_, pinned_, objective, effort_);
  const auto samples = static_cast<double>(setting_->micro_batches * setting_->micro_batch);
  return fastest ? fastest->least_seconds / samples : 0;
}

// A step hides at most the runtime's overlap of its traffic. Memory enters at the price at which
// recomputation sells it: time and bytes are both linear in the share of repeats that recompute, so
// the bound at that price is least with none or with all of them.
std::optional<double> SettingSearch::bound(int64_t divided_by) const {
  const std::optional<Recompute> pinned = subject_.pins.recompute;
  const int64_t limit = pooled_limit();
  const auto positions = static_cast<double>(setting_->mesh.pp);
  Objective objective = {.background_weight = 1 - traits_of(setting_->job.runtime).overlap,
                         .recompute = leanest_recompute(),
                         .divided_by = divided_by,
                         .in_flight = mean_in_flight(setting_->mesh.pp, setting_->micro_batches)};
  if (least_usage(space_, pinned_, objective) > limit) return std::nullopt;
  objective.recompute = pinned.value_or(Recompute::kSelective);
  const std::optional<Optimum> fastest = optimize(space_, pinned_, objective, effort_);
  if (!fastest) return std::nullopt;
  if (fastest->usage <= limit || pinned || !recomputes_as_one(setting_->model)) {
    return fastest->least_seconds / positions;
  }
  objective.byte_price =
      recomputation_price(space_, fastest->picks, divided_by) / objective.in_flight;
  double priced = std::numeric_limits<double>::infinity();
  for (const Recompute recompute : {Recompute::kSelective, Recompute::kFull}) {
    objective.recompute = recompute;
    const std::optional<Optimum> optimum = optimize(space_, pinned_, objective, effort_);
    priced = std::min(priced, optimum ? optimum->least_seconds : 0);
  }
  return std::max(fastest->least_seconds,
                  priced - (objective.byte_price * static_cast<double>(limit))) /
         positions;
}

std::optional<double> SettingSearch::offer_classics(Finalists& finalists) {
  const Pins& pins = subject_.pins;
  const Mesh& mesh = setting_->mesh;
  if (space_.candidates.why_not_classic || mesh.roles.back().name != "tp") return std::nullopt;
  std::vector<int> stages = zero_stages(subject_, mesh);
  if (!pins.zero && mesh.shard.empty()) stages = {0};
  // A part of dp as the shard axis gives ZeRO 0 nothing that all of it does not.
  if (!pins.zero && !pins.shard_degree && !mesh.shard.empty() &&
      !mesh.shard.includes(set_of(mesh.dp))) {
    std::erase(stages, 0);
  }
  const std::vector<bool> sequence = sequence_parallel_modes(subject_, mesh);
  std::optional<double> best;
  bool asked = false;
  for (const int zero : stages) {
    const Restriction storage = {.zero = zero, .classic_storage = true};
    if (least_usage(space_, storage, {.recompute = leanest_recompute()}) > pooled_limit()) continue;
    for (const bool sequence_parallel : std::views::reverse(sequence)) {
      if (asked && effort_.gives_up()) return best;
      asked = true;
      const std::optional<Layouts> layouts = classic_layouts(sequence_parallel, zero);
      if (!layouts) continue;
      stager_.offer_even(finalists, *layouts);
      best = faster(best, stager_.offer_fitted(finalists, *layouts));
    }
  }
  return best;
}

void SettingSearch::offer_leanest(Finalists& finalists) {
  const Mesh& mesh = setting_->mesh;
  Objective objective = kLeanest;
  objective.recompute = leanest_recompute();
  if (subject_.classic_only) {
    const auto layouts = classic_layouts(sequence_parallel_modes(subject_, mesh).back(),
                                         zero_stages(subject_, mesh).back());
    if (layouts) stager_.offer_fitted(finalists, *layouts);
    return;
  }
  // The solver does not see weights while they are gathered. Spreading them over tp as well as dp
  // may therefore look leaner than it is.
  Restriction restriction = free_restrictions().back();
  for (const bool classic_storage : {false, true}) {
    if (classic_storage && effort_.gives_up()) return;
    restriction.classic_storage = classic_storage;
    if (const auto layouts = solve(restriction, objective))
      stager_.offer_fitted(finalists, *layouts);
  }
}

// The solver adds costs, but a step overlaps them. So it is asked with little, half and all of the
// parameters' traffic counted, and the timeline ranks the answers.
void SettingSearch::offer_searched(Finalists& finalists) {
  if (subject_.classic_only) return;
  for (const Restriction& restriction : free_restrictions()) {
    for (const double weight : {1 - traits_of(setting_->job.runtime).overlap, 0.5, 1.0}) {
      if (effort_.gives_up()) return;
      offer_for_weight(finalists, restriction, weight);
    }
  }
}

Finalist SettingSearch::classic(bool sequence_parallel, int zero, Recompute recompute) {
  const std::optional<Layouts> layouts = classic_layouts(sequence_parallel, zero);
  if (!layouts) refuse("the pins leave no layout on the mesh {}", to_text(setting_->mesh.matrix));
  return stager_.even(*layouts, recompute);
}

Finalist SettingSearch::sample(uint64_t seed) {
  const Mesh& mesh = setting_->mesh;
  const Recompute recompute = drawn_from(recompute_modes(subject_), mix(seed, 1));
  if (subject_.classic_only) {
    return classic(drawn_from(sequence_parallel_modes(subject_, mesh), mix(seed, 2)),
                   drawn_from(zero_stages(subject_, mesh), mix(seed, 3)), recompute);
  }
  const std::optional<Layouts> layouts =
      solve(drawn_from(free_restrictions(), mix(seed, 3)), {.seed = seed});
  if (!layouts) refuse("the pins leave no layout on the mesh {}", to_text(setting_->mesh.matrix));
  return stager_.random(*layouts, recompute, seed);
}

// The best layouts of all are also the best within any limit that they keep, so the proof holds
// under the device's limit even if the solver was not told of it.
SettingSearch::Layouts SettingSearch::layouts_of(Choices choices, Optimum optimum,
                                                 const Restriction& restriction,
                                                 Objective objective) {
  if (!objective.usage_limit && optimum.usage <= pooled_limit()) {
    objective.usage_limit = optimum.proof.usage_limit = pooled_limit();
  }
  effort_.spend(kLedgerWorkPerNode * count(space_.nodes));
  Ledger ledger = ledger_of(pricer_, choices);
  return {{std::make_shared<const Choices>(std::move(choices)),
           std::move(ledger),
           {subject_.classic_tp, restriction, objective, optimum.proof}},
          std::move(optimum)};
}

std::optional<SettingSearch::Layouts> SettingSearch::solve(const Restriction& restriction,
                                                           const Objective& objective) {
  const std::optional<Optimum> optimum = optimize(space_, restriction, objective, effort_);
  if (!optimum) return std::nullopt;
  return layouts_of(choices_at(space_, setting_->model, optimum->picks), *optimum, restriction,
                    objective);
}

std::optional<SettingSearch::Layouts> SettingSearch::classic_layouts(bool sequence_parallel,
                                                                     int zero) {
  const Restriction restriction = {true, sequence_parallel, zero, true};
  const std::optional<Optimum> optimum = optimize(space_, restriction, {}, effort_);
  if (!optimum) return std::nullopt;
  Choices choices = choices_at(space_, setting_->model, optimum->picks);
  if (sequence_parallel && traits_of(setting_->job.runtime).regathers_activations) {
    regather_matmul_inputs(choices, setting_->model);
  }
  return layouts_of(std::move(choices), *optimum, restriction, {});
}

int64_t SettingSearch::pooled(int64_t bytes) const {
  const int64_t pp = setting_->mesh.pp;
  return std::min(bytes, std::numeric_limits<int64_t>::max() / pp) * pp;
}

Recompute SettingSearch::leanest_recompute() const { return recompute_modes(subject_).back(); }

std::vector<Restriction> SettingSearch::free_restrictions() const {
  if (!subject_.limits.shards_first_dim || pinned_.zero) return {pinned_};
  std::vector<Restriction> restrictions;
  for (const int zero : zero_stages(subject_, setting_->mesh)) {
    restrictions.emplace_back(pinned_).zero = zero;
  }
  return restrictions;
}

int64_t SettingSearch::peak_under(const Layouts& layouts, Recompute recompute) const {
  return pooled(stager_.even(layouts, recompute).estimate.peak_memory_bytes);
}

void SettingSearch::offer_within_limit(Finalists& finalists, const Restriction& restriction,
                                       Objective objective, const Layouts& fastest) {
  const Recompute recompute = objective.recompute;
  const int64_t limit = pooled_limit();
  int64_t unseen = peak_under(fastest, recompute) - fastest.optimum.usage;
  for (int attempt = 0; attempt < kLimitCorrections && unseen < limit; ++attempt) {
    if (effort_.gives_up()) return;
    objective.usage_limit = limit - unseen;
    const std::optional<Layouts> layouts = solve(restriction, objective);
    if (!layouts) return;
    stager_.offer_fitted(finalists, *layouts);
    const int64_t peak = peak_under(*layouts, recompute);
    if (peak <= limit) return;
    unseen = peak - layouts->optimum.usage;
  }
}

// If the fastest layouts overflow, memory can come from leaner layouts, from recomputation, or from
// both where they cost the same by the byte.
void SettingSearch::offer_for_weight(Finalists& finalists, const Restriction& restriction,
                                     double background_weight) {
  const std::optional<Recompute> pinned = subject_.pins.recompute;
  const Objective plain = {
      .background_weight = background_weight,
      .recompute = pinned.value_or(Recompute::kNone),
      .in_flight = static_cast<double>(std::min(setting_->mesh.pp, setting_->micro_batches))};
  Objective objective = plain;
  const std::optional<Layouts> fastest = solve(restriction, objective);
  if (!fastest) return;
  stager_.offer_fitted(finalists, *fastest);
  if (peak_under(*fastest, objective.recompute) <= pooled_limit()) return;
  offer_within_limit(finalists, restriction, objective, *fastest);
  if (pinned || effort_.gives_up()) return;

  objective.recompute = Recompute::kSelective;
  objective.byte_price = recomputation_price(space_, fastest->optimum.picks, 1) / plain.in_flight;
  const std::optional<Layouts> priced = solve(restriction, objective);
  if (priced && stager_.offer_fitted(finalists, *priced)) return;
  objective = plain;
  objective.recompute = Recompute::kFull;
  if (const std::optional<Layouts> recomputed = solve(restriction, objective)) {
    offer_within_limit(finalists, restriction, objective, *recomputed);
  }
}

solver::Problem problem_behind(const Subject& subject, const Finalist& finalist,
                               const std::stop_token& stop) {
  const Derivation& derivation = finalist.derivation;
  Pricer pricer(*finalist.setting, stop);
  const Space space = build_space(pricer, pinned_layouts(subject, *finalist.setting),
                                  derivation.classic_space, subject.limits);
  return problem_of(space, derivation.restriction, derivation.objective);
}

}  // namespace shardplan
