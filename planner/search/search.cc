#include "planner/search/search.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <span>

#include "base/errors.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "planner/plan/assemble.h"
#include "planner/search/agenda.h"
#include "planner/search/fallbacks.h"
#include "planner/search/shortfall.h"

namespace shardplan {
namespace {

// Leads are followed in waves, which share results only when they end, so that pruning does not
// depend on timing.
constexpr int kWave = 8;

// When nothing fits, so many meshes are asked for their leanest plan.
constexpr int kMostLeanMeshes = 32;

// Among more meshes than this, classic tp picks out the few settings that are then searched freely.
constexpr int kMostMeshesInFull = 64;
constexpr int kShortlist = 8;

// Where no classic layout fits, the bounds are weak. The search then ends after so many leads.
constexpr int kMostLeadsBeyondClassic = 400;

enum class Scope : uint8_t {
  kAll,
  kClassic,
  kBeyondClassic,  // it is known that no classic layout fits
};

struct Tried {
  Task task;
  double seconds = 0;  // the best that its classic layouts give; infinite if none fits
};

Tried search_task(const Subject& subject, const Lead& lead, Scope scope,
                  const std::stop_token& stop, Finalists& finalists) {
  const Task task = std::get<Task>(lead.to);
  const std::unique_ptr<SettingSearch> search = open_task(subject, task, stop);
  const std::optional<double> classic = search->offer_classics(finalists);
  if (scope != Scope::kClassic && lead.bound < finalists.searched_to_beat()) {
    if (!classic) search->offer_leanest(finalists);
    search->offer_searched(finalists);
  }
  return {task, classic.value_or(std::numeric_limits<double>::infinity())};
}

const std::optional<Finalist>& winner_of(const Finalists& finalists) {
  const bool beats_classic =
      finalists.searched &&
      finalists.searched->estimate.step_seconds * kClassicMargin < finalists.classic_to_beat();
  return beats_classic ? finalists.searched : finalists.classic;
}

// Calls `work` for each index in parallel, each with its own copy of the finalists. Refusals are
// returned, since another mesh may suit the pins.
template <typename Work>
std::vector<std::string> run_wave(int size, int threads, Finalists& finalists, Work work) {
  std::vector<Finalists> results(size, finalists);
  std::vector<std::string> refusals(size);
  parallel_for(size, threads, [&](int index) {
    try {
      work(index, results[index]);
    } catch (const BadInput& refusal) {
      refusals[index] = refusal.what();
    }
  });
  for (Finalists& result : results) finalists.merge(std::move(result));
  std::erase(refusals, "");
  return refusals;
}

double bound_to_beat(Scope scope, const Finalists& finalists, const Progress& progress) {
  if (scope != Scope::kBeyondClassic) return finalists.classic_to_beat();
  return progress.done < kMostLeadsBeyondClassic ? finalists.searched_to_beat() : 0;
}

std::vector<Tried> search_best_first(const Subject& subject, Scope scope,
                                     const SearchOptions& options, Finalists& finalists) {
  Agenda agenda(subject);
  Progress progress;
  std::vector<Tried> all_tried;
  while (progress.done == 0 || progress.done < progress.total) {
    const std::vector<Lead> wave = agenda.take(kWave, bound_to_beat(scope, finalists, progress));
    std::vector<std::vector<Lead>> found(wave.size());
    std::vector<std::optional<Tried>> tried(wave.size());
    run_wave(count(wave), options.threads, finalists, [&](int index, Finalists& own) {
      if (std::holds_alternative<Task>(wave[index].to)) {
        tried[index] = search_task(subject, wave[index], scope, options.stop, own);
      } else {
        found[index] = agenda.follow(wave[index], options.stop);
      }
    });
    for (const std::optional<Tried>& one : tried) {
      if (one) all_tried.push_back(*one);
    }
    for (const std::vector<Lead>& leads : found) agenda.add(leads);
    progress.bounded += std::ranges::count_if(
        wave, [](const Lead& lead) { return std::holds_alternative<MeshLead>(lead.to); });
    progress.done += wave.empty() ? agenda.size() : count(wave);
    progress.total = progress.done + (wave.empty() ? 0 : agenda.size());
    if (const std::optional<Finalist>& best = winner_of(finalists)) {
      progress.best_step_seconds = best->estimate.step_seconds;
    }
    if (options.on_progress) options.on_progress(progress);
  }
  return all_tried;
}

void search_shortlist(const Subject& subject, const SearchOptions& options, Finalists& finalists) {
  Subject classic = subject;
  classic.classic_tp = true;
  std::vector<Tried> tried = search_best_first(classic, Scope::kClassic, options, finalists);
  if (!winner_of(finalists)) {
    search_best_first(subject, Scope::kBeyondClassic, options, finalists);
    return;
  }
  std::ranges::stable_sort(tried, {}, &Tried::seconds);
  run_wave(std::min(count(tried), kShortlist), options.threads, finalists,
           [&](int index, Finalists& own) {
             search_task(subject, {0, tried[index].task}, Scope::kAll, options.stop, own);
           });
}

// Each shape at its smallest micro-batch and widest sharding; of many, an even spread. Returns
// why those that do not suit the pins refused.
std::vector<std::string> search_leanest(const Subject& subject, const SearchOptions& options,
                                        Finalists& finalists) {
  const std::vector<MeshShape> shapes = mesh_shapes(subject);
  const int asked = std::min(count(shapes), kMostLeanMeshes);
  return run_wave(asked, options.threads, finalists, [&](int index, Finalists& own) {
    const MeshShape shape = shapes[index * shapes.size() / asked];
    const Task task = {shape, shard_degrees(subject, shape).front(),
                       micro_batch_sizes(subject, shape).front()};
    open_task(subject, task, options.stop)->offer_leanest(own);
  });
}

// If it finds no plan, it returns why meshes refused.
std::vector<std::string> search(const Subject& subject, const SearchOptions& options,
                                Finalists& finalists) {
  if (count(mesh_shapes(subject)) > kMostMeshesInFull) {
    search_shortlist(subject, options, finalists);
  } else {
    search_best_first(subject, Scope::kAll, options, finalists);
  }
  if (winner_of(finalists)) return {};
  return search_leanest(subject, options, finalists);
}

// The one made most often is least likely to be about some odd mesh.
std::string typical_complaint(const std::vector<std::string>& complaints) {
  if (complaints.empty()) return "the pins leave no layout";
  return std::ranges::max(
      complaints, {}, [&](const std::string& one) { return std::ranges::count(complaints, one); });
}

Task random_task(const Subject& subject, MeshShape shape, uint64_t seed) {
  const std::vector<int64_t> degrees = shard_degrees(subject, shape);
  const std::vector<int64_t> sizes = micro_batch_sizes(subject, shape);
  return {shape, degrees[mix(seed, 1) % degrees.size()], sizes[mix(seed, 2) % sizes.size()]};
}

Plan plan_for(Subject subject, const Finalist& finalist, bool classic) {
  Pricer pricer(*finalist.setting);
  Plan plan = assemble_plan(pricer, *finalist.choices, finalist.staging, std::move(subject.whole),
                            subject.stand_ins);
  plan.classic = classic && subject.pins.layouts.empty();
  plan.warnings = std::move(subject.warnings);
  std::ranges::move(fallbacks_taken(subject, finalist, plan.degrees),
                    std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

Plan find_plan(const Graph& graph, const Job& job, const Pins& pins, const SearchOptions& options) {
  Subject subject = subject_of(graph, job, pins);
  Finalists finalists;
  const std::vector<std::string> complaints = search(subject, options, finalists);
  if (!winner_of(finalists) && !finalists.leanest) {
    subject.any_mesh = true;
    search(subject, options, finalists);
  }
  const std::optional<Finalist>& winner = winner_of(finalists);
  if (!winner) {
    if (finalists.leanest) throw NoSolution(explain_shortfall(*finalists.leanest));
    throw BadInput(typical_complaint(complaints));
  }
  if (!finalists.classic && count(mesh_shapes(subject)) > kMostMeshesInFull) {
    subject.warnings.emplace_back(
        "no classic layout fits, so only some meshes were searched; pinning pp and cp may find a "
        "much faster plan");
  }
  if (options.on_problem) options.on_problem(problem_behind(subject, *winner));
  Plan plan = plan_for(std::move(subject), *winner, &winner == &finalists.classic);
  plan.proof = winner->derivation.proof;
  if (const std::optional<Finalist>& classic = finalists.classic) {
    plan.baseline = {degrees_of(*classic->setting, *classic->choices, classic->staging),
                     classic->estimate.step_seconds, classic->estimate.peak_memory_bytes};
  }
  return plan;
}

Plan classic_plan(const Graph& graph, const Job& job, const Pins& pins) {
  Pins degrees = pins;
  for (const auto degree : {&Pins::tp, &Pins::cp, &Pins::ep, &Pins::pp, &Pins::virtual_stages}) {
    degrees.*degree = (pins.*degree).value_or(1);
  }
  Subject subject = subject_of(graph, job, degrees);
  const MeshShape shape = mesh_shapes(subject).front();
  Setting setting = setting_for(subject, shape, shard_degrees(subject, shape).front(),
                                micro_batch_sizes(subject, shape).front());
  const Finalist finalist =
      SettingSearch(subject, std::move(setting), {})
          .classic(pins.sequence_parallel.value_or(false), pins.zero.value_or(0),
                   pins.recompute.value_or(Recompute::kNone));
  return plan_for(std::move(subject), finalist, true);
}

Plan sample_plan(const Graph& graph, const Job& job, const Pins& pins, uint64_t seed) {
  const Subject subject = subject_of(graph, job, pins);
  const std::vector<MeshShape> shapes = mesh_shapes(subject);
  std::vector<std::string> complaints;
  for (uint64_t turn = 0; turn < shapes.size(); ++turn) {
    const MeshShape shape = shapes[((mix(0, seed) % shapes.size()) + turn) % shapes.size()];
    try {
      const Finalist finalist =
          open_task(subject, random_task(subject, shape, mix(1, seed)), {})->sample(seed);
      return plan_for(subject, finalist, false);
    } catch (const BadInput& refusal) {
      complaints.emplace_back(refusal.what());
    }
  }
  throw BadInput(typical_complaint(complaints));
}

}  // namespace shardplan
