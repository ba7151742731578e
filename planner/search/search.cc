#include "planner/search/search.h"

#include <algorithm>
#include <memory>
#include <span>

#include "base/errors.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "planner/plan/assemble.h"
#include "planner/search/fallbacks.h"
#include "planner/search/shortfall.h"
#include "planner/search/tasks.h"

namespace shardplan {
namespace {

// Settings are searched in waves, which share results only when they end, so that pruning does not
// depend on timing. The first waves are small, to have something to prune with early.
constexpr int kFirstWave = 2;
constexpr int kLargestWave = 32;

bool may_matter(const Task& task, const Finalists& finalists) {
  return task.bound && *task.bound < finalists.classic_to_beat();
}

void search_task(const Subject& subject, const Task& task, const std::stop_token& stop,
                 Finalists& finalists) {
  if (!may_matter(task, finalists)) return;
  const std::unique_ptr<SettingSearch> search = open_task(subject, task, stop);
  if (!search) return;
  const bool classic_fits = search->offer_classics(finalists);
  if (task.bound >= finalists.searched_to_beat()) return;
  if (!classic_fits) search->offer_leanest(finalists);
  search->offer_searched(finalists);
}

const std::optional<Finalist>& winner_of(const Finalists& finalists) {
  const bool beats_classic =
      finalists.searched &&
      finalists.searched->estimate.step_seconds * kClassicMargin < finalists.classic_to_beat();
  return beats_classic ? finalists.searched : finalists.classic;
}

// Runs `search` on each of the tasks in parallel, each with its own copy of the finalists.
template <typename Search>
void run_wave(std::span<const Task> tasks, int threads, Finalists& finalists, Search search) {
  std::vector<Finalists> results(tasks.size(), finalists);
  parallel_for(count(tasks), threads, [&](int index) { search(tasks[index], results[index]); });
  for (Finalists& result : results) finalists.merge(std::move(result));
}

void search_best_first(const Subject& subject, std::span<const Task> tasks,
                       const SearchOptions& options, Finalists& finalists) {
  Progress progress = {.total = count(tasks), .bounded = count(tasks)};
  for (int wave = kFirstWave; !tasks.empty(); wave = std::min(2 * wave, kLargestWave)) {
    const std::span<const Task> now = tasks.first(std::min(wave, count(tasks)));
    run_wave(now, options.threads, finalists, [&](const Task& task, Finalists& own) {
      search_task(subject, task, options.stop, own);
    });
    tasks = tasks.subspan(now.size());
    if (!tasks.empty() && !may_matter(tasks.front(), finalists)) tasks = {};
    progress.done = progress.total - count(tasks);
    if (const std::optional<Finalist>& best = winner_of(finalists)) {
      progress.best_step_seconds = best->estimate.step_seconds;
    }
    if (options.on_progress) options.on_progress(progress);
  }
}

// For the report when nothing fits: each shape at its smallest micro-batch and widest sharding.
void search_leanest(const Subject& subject, std::vector<Task> tasks, const SearchOptions& options,
                    Finalists& finalists) {
  std::erase_if(tasks, [&](const Task& task) {
    return task.shard_degree != shard_degrees(subject, task.shape).front() ||
           task.micro_batch != micro_batch_sizes(subject, task.shape).front();
  });
  run_wave(tasks, options.threads, finalists, [&](const Task& task, Finalists& own) {
    if (const auto search = open_task(subject, task, options.stop)) search->offer_leanest(own);
  });
}

Plan plan_for(Subject subject, const Finalist& finalist, bool classic) {
  Pricer pricer(*finalist.setting);
  Plan plan = assemble_plan(pricer, *finalist.choices, finalist.recomputation,
                            std::move(subject.whole), subject.stand_ins);
  plan.classic = classic && subject.pins.layouts.empty();
  plan.warnings = std::move(subject.warnings);
  std::ranges::move(fallbacks_taken(subject, finalist, plan.degrees),
                    std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

Plan find_plan(const Graph& graph, const Job& job, const Pins& pins, const SearchOptions& options) {
  Subject subject = subject_of(graph, job, pins);
  const std::vector<Task> tasks = tasks_by_bound(subject, options);
  Finalists finalists;
  search_best_first(subject, tasks, options, finalists);
  if (!winner_of(finalists)) search_leanest(subject, tasks, options, finalists);
  const std::optional<Finalist>& winner = winner_of(finalists);
  if (!winner) {
    if (finalists.leanest) throw NoSolution(explain_shortfall(*finalists.leanest));
    refuse("the pins leave no layout");
  }
  Plan plan = plan_for(std::move(subject), *winner, &winner == &finalists.classic);
  if (const std::optional<Finalist>& classic = finalists.classic) {
    plan.baseline = {degrees_of(*classic->setting, *classic->choices, classic->recomputation),
                     classic->estimate.step_seconds, classic->estimate.peak_memory_bytes};
  }
  return plan;
}

Plan classic_plan(const Graph& graph, const Job& job, const Pins& pins) {
  Pins degrees = pins;
  degrees.tp = pins.tp.value_or(1);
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
  Subject subject = subject_of(graph, job, pins);
  const std::vector<Task> tasks = tasks_by_bound(subject, {.threads = 1});
  std::unique_ptr<SettingSearch> search;
  for (uint64_t index = mix(0, seed) % tasks.size(); !search; ++index) {
    search = open_task(subject, tasks[index % tasks.size()], {});
  }
  return plan_for(std::move(subject), search->sample(seed), false);
}

}  // namespace shardplan
