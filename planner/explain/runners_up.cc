#include "planner/explain/runners_up.h"

#include <algorithm>
#include <functional>
#include <span>

#include "planner/plan/assemble.h"
#include "planner/search/finding.h"
#include "planner/search/meshes.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

constexpr int kMostThatFit = 24;
constexpr int kMostOverLimit = 6;
constexpr int kMostNearMeshes = 40;
constexpr int kQuestionsAtOnce = 8;

// For the variations, for the meshes together, and for any one mesh.
constexpr int64_t kRunnerUpWork = kMaxSearchWork / 10;
constexpr int64_t kFoldingWorkPerOperator = 3000;

Pins mesh_pins(const Degrees& degrees, std::optional<Target> target) {
  return {.dp = degrees.dp,
          .tp = degrees.tp,
          .cp = degrees.cp,
          .ep = degrees.ep,
          .pp = degrees.pp,
          .target = target};
}

// What is mixed in the degrees is taken at its leanest.
Pins classic_pins(const Degrees& degrees, std::optional<Target> target) {
  Pins pins = mesh_pins(degrees, target);
  pins.virtual_stages = degrees.virtual_stages;
  pins.micro_batch = degrees.micro_batch;
  pins.shard_degree = degrees.shard_degree;
  pins.zero = degrees.zero.value_or(degrees.pp > 1 ? 1 : 3);
  pins.sequence_parallel = degrees.sequence_parallel;
  pins.recompute = degrees.recompute.value_or(Recompute::kFull);
  return pins;
}

// The classic layout nearest to the plan, and that with one setting changed. Some may be refused.
std::vector<Pins> classic_variations(const Plan& plan, std::optional<Target> target) {
  const Degrees& degrees = plan.baseline && !plan.classic ? plan.baseline->degrees : plan.degrees;
  const Pins base = classic_pins(degrees, target);
  std::vector<Pins> variations = {base};
  for (const int zero : {0, 1, 2, 3}) {
    if (zero == base.zero) continue;
    variations.emplace_back(base).zero = zero;
    variations.back().shard_degree.reset();
  }
  for (const Recompute recompute : {Recompute::kNone, Recompute::kSelective, Recompute::kFull}) {
    if (recompute != base.recompute) variations.emplace_back(base).recompute = recompute;
  }
  variations.emplace_back(base).micro_batch = 2 * degrees.micro_batch;
  if (degrees.micro_batch > 1) variations.emplace_back(base).micro_batch = degrees.micro_batch / 2;
  if (degrees.tp > 1) variations.emplace_back(base).sequence_parallel = !degrees.sequence_parallel;
  if (degrees.pp > 1) {
    variations.emplace_back(base).virtual_stages = degrees.virtual_stages > 1 ? 1 : 2;
  }
  return variations;
}

// By the factor in which their degrees differ from the plan's, dp aside. Its own comes first.
std::vector<Pins> nearest_meshes(const Subject& subject, const Degrees& own) {
  std::vector<Degrees> meshes;
  for (const MeshShape shape : mesh_shapes(subject)) {
    if (!shape.tp_outermost) meshes.push_back({shape.dp, shape.tp, shape.cp, shape.ep, shape.pp});
  }
  std::ranges::stable_sort(meshes, {}, [&](const Degrees& mesh) {
    double factor = 1;
    for (const auto degree : {&Degrees::tp, &Degrees::cp, &Degrees::ep, &Degrees::pp}) {
      const auto [less, more] = std::minmax(mesh.*degree, own.*degree);
      factor *= static_cast<double>(more) / static_cast<double>(less);
    }
    return factor;
  });
  meshes.resize(std::min(count(meshes), kMostNearMeshes));
  std::vector<Pins> pins;
  pins.reserve(meshes.size());
  for (const Degrees& mesh : meshes) pins.push_back(mesh_pins(mesh, subject.pins.target));
  return pins;
}

// Without its pins.
RunnerUp runner_up_of(const Finalist& finalist, bool classic) {
  const Degrees degrees = degrees_of(*finalist.setting, *finalist.choices, finalist.staging);
  return {degrees, classic && degrees.zero, finalist.estimate};
}

std::optional<RunnerUp> classic_runner_up(const Subject& subject, Effort& effort) {
  RunnerUp found = runner_up_of(classic_finalist(subject, effort), true);
  found.pins = subject.pins;
  return found.classic ? std::optional(found) : std::nullopt;
}

// The search's winner; or if nothing fits, the classic layout that saves memory in every way.
std::optional<RunnerUp> best_on_mesh(Subject subject, Effort& effort) {
  const SearchOptions options = {.threads = 1, .stop = effort.stop(), .work_limit = kRunnerUpWork};
  Waves waves(options, subject.model.operator_count());
  find_finalists(subject, waves);
  effort.spend(waves.spent());
  const Finalists& finalists = waves.finalists();
  Pins& pins = subject.pins;
  if (const std::optional<Finalist>& winner = winner_of(finalists)) {
    RunnerUp found = runner_up_of(*winner, &winner == &finalists.classic);
    found.pins = found.classic ? classic_pins(found.degrees, pins.target) : pins;
    return found;
  }
  if (!finalists.leanest) return std::nullopt;
  const Mesh& mesh = finalists.leanest->setting->mesh;
  pins.zero = zero_stages(subject, mesh).back();
  pins.sequence_parallel = sequence_parallel_modes(subject, mesh).back();
  pins.recompute = recompute_modes(subject).back();
  return classic_runner_up(subject, effort);
}

// In their order, until the work is spent. Pins that are refused have no answer.
std::vector<RunnerUp> answers_to(
    std::span<const Pins> questions, const Graph& graph, const Job& job, Waves waves,
    const std::function<std::optional<RunnerUp>(Subject, Effort&)>& answer) {
  std::vector<RunnerUp> answers;
  while (!questions.empty() && !waves.is_spent()) {
    std::vector<std::optional<RunnerUp>> found(
        waves.width(std::min(count(questions), kQuestionsAtOnce)));
    waves.run(count(found), [&](int index, Finalists& /*own*/, Effort& effort) {
      effort.spend(kFoldingWorkPerOperator * count(graph.operators));
      found[index] = answer(subject_of(graph, job, questions[index], effort.stop()), effort);
    });
    for (std::optional<RunnerUp>& one : found) {
      if (one) answers.push_back(std::move(*one));
    }
    questions = questions.subspan(found.size());
  }
  return answers;
}

double step_of(const RunnerUp& runner_up) { return runner_up.estimate.step_seconds; }

// The first that fit, and those that come nearest to fitting; none that repeats another's figures.
std::vector<RunnerUp> selection(std::vector<RunnerUp> found, const Plan& plan) {
  std::vector<Estimate> seen = {plan.estimate};
  std::vector<RunnerUp> kept;
  std::vector<RunnerUp> over;
  for (RunnerUp& one : found) {
    if (std::ranges::count(seen, one.estimate) > 0) continue;
    seen.push_back(one.estimate);
    (one.estimate.fits() ? kept : over).push_back(std::move(one));
  }
  std::ranges::stable_sort(over, {},
                           [](const RunnerUp& one) { return one.estimate.peak_memory_bytes; });
  kept.resize(std::min(count(kept), kMostThatFit));
  over.resize(std::min(count(over), kMostOverLimit));
  std::ranges::move(over, std::back_inserter(kept));
  std::ranges::stable_sort(kept, {}, step_of);
  return kept;
}

}  // namespace

std::vector<RunnerUp> runners_up(const Graph& graph, const Plan& plan, std::optional<Target> target,
                                 const SearchOptions& options) {
  const Subject subject = subject_of(graph, plan.job, {.target = target}, options.stop);
  const SearchOptions bounded = {
      .threads = options.threads, .stop = options.stop, .work_limit = kRunnerUpWork};
  // Each question holds a whole graph, and not just a folded one.
  const Waves waves(bounded, count(graph.operators));
  std::vector<RunnerUp> found =
      answers_to(classic_variations(plan, target), graph, plan.job, waves, classic_runner_up);
  std::vector<RunnerUp> meshes =
      answers_to(nearest_meshes(subject, plan.degrees), graph, plan.job, waves, best_on_mesh);
  std::ranges::stable_sort(meshes, {}, step_of);
  std::ranges::move(meshes, std::back_inserter(found));
  return selection(std::move(found), plan);
}

}  // namespace shardplan
