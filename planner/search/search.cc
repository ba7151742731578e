#include "planner/search/search.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "planner/plan/assemble.h"
#include "planner/search/meshes.h"
#include "planner/search/setting_search.h"
#include "planner/search/shortfall.h"

namespace shardplan {
namespace {

// Meshes are searched in waves, which share results only when they end, so that pruning does not
// depend on timing. The first waves are small, to have something to prune with early.
constexpr int kFirstWave = 2;
constexpr int kLargestWave = 32;

struct MeshTask {
  MeshShape shape;
  int64_t shard_degree = 1;
  double bound = 0;  // on the step time
};

// With all of a rank's samples in one micro-batch and the parameters' traffic free, a shape is at
// its best, whatever its shard degree. Throws the first shape's complaint if the pins suit none.
std::vector<MeshTask> tasks_by_bound(const Subject& subject, const SearchOptions& options) {
  const std::vector<MeshShape> shapes = mesh_shapes(subject);
  std::vector<std::vector<MeshTask>> by_shape(shapes.size());
  std::vector<std::string> complaints(shapes.size(), "the pins leave no layout");
  parallel_for(count(shapes), options.threads, [&](int index) {
    const MeshShape shape = shapes[index];
    const std::vector<int64_t> degrees = shard_degrees(subject, shape);
    try {
      const int64_t largest = micro_batch_sizes(subject, shape).back();
      const double bound =
          SettingSearch(subject, setting_for(subject, shape, degrees.front(), largest),
                        options.stop)
              .bound(0);
      if (!std::isfinite(bound)) return;
      for (const int64_t degree : degrees) by_shape[index].push_back({shape, degree, bound});
    } catch (const BadInput& complaint) {
      complaints[index] = complaint.what();
    }
  });
  std::vector<MeshTask> tasks;
  for (const std::vector<MeshTask>& some : by_shape)
    tasks.insert(tasks.end(), some.begin(), some.end());
  // The middle shape has both dp and tp, so its complaint is least likely to be about their
  // absence.
  if (tasks.empty()) throw BadInput(complaints[complaints.size() / 2]);
  std::ranges::stable_sort(tasks, {}, &MeshTask::bound);
  return tasks;
}

// False if nothing fits, and so nothing will with a larger micro-batch.
bool search_setting(SettingSearch& search, const Job& job, Finalists& finalists) {
  const double bound = search.bound(1 - traits_of(job.runtime).overlap);
  if (bound >= finalists.classic_to_beat()) return true;
  if (!search.offer_classics(finalists) && !search.offer_leanest(finalists)) return false;
  if (bound < finalists.searched_to_beat()) search.offer_searched(finalists);
  return true;
}

void search_mesh(const Subject& subject, const MeshTask& task, const std::stop_token& stop,
                 Finalists& finalists) {
  for (const int64_t micro_batch : micro_batch_sizes(subject, task.shape)) {
    if (task.bound >= finalists.classic_to_beat()) return;
    std::optional<SettingSearch> search;
    try {
      search.emplace(subject, setting_for(subject, task.shape, task.shard_degree, micro_batch),
                     stop);
    } catch (const BadInput&) {
      continue;  // a layout pin that suits another micro-batch or shard degree
    }
    if (!search_setting(*search, subject.job, finalists)) return;
  }
}

const std::optional<Finalist>& winner_of(const Finalists& finalists) {
  const bool beats_classic =
      finalists.searched &&
      finalists.searched->estimate.step_seconds * kClassicMargin < finalists.classic_to_beat();
  return beats_classic ? finalists.searched : finalists.classic;
}

Finalists search_meshes(const Subject& subject, const SearchOptions& options) {
  const std::vector<MeshTask> tasks = tasks_by_bound(subject, options);
  Finalists finalists;
  for (int done = 0, wave = kFirstWave; done < count(tasks);
       wave = std::min(2 * wave, kLargestWave)) {
    std::vector<Finalists> results(std::min(wave, count(tasks) - done), finalists);
    parallel_for(count(results), options.threads, [&](int index) {
      search_mesh(subject, tasks[done + index], options.stop, results[index]);
    });
    done += count(results);
    for (Finalists& result : results) finalists.merge(std::move(result));
    Progress progress = {done, count(tasks)};
    if (const std::optional<Finalist>& best = winner_of(finalists)) {
      progress.best_step_seconds = best->estimate.step_seconds;
    }
    if (options.on_progress) options.on_progress(progress);
  }
  return finalists;
}

Plan plan_for(Subject subject, const Finalist& finalist, bool classic) {
  Pricer pricer(*finalist.setting);
  Plan plan = assemble_plan(pricer, *finalist.choices, finalist.recomputation,
                            std::move(subject.whole), subject.stand_ins);
  plan.classic = classic && subject.pins.layouts.empty();
  plan.warnings = std::move(subject.warnings);
  const int64_t places = plan.micro_batches * plan.degrees.dp * plan.degrees.micro_batch;
  if (places != plan.job.global_batch) {
    plan.warnings.push_back(fmt::format(
        "a global batch of {} does not fill {} ranks x {} micro-batches x {} samples; the step "
        "takes as long as if it did",
        plan.job.global_batch, plan.degrees.dp, plan.micro_batches, plan.degrees.micro_batch));
  }
  if (subject.pins.sequence_parallel == true && !plan.degrees.sequence_parallel) {
    plan.warnings.emplace_back("sequence parallelism has no effect: tp splits no sequence");
  }
  return plan;
}

}  // namespace

Plan find_plan(const Graph& graph, const Job& job, const Pins& pins, const SearchOptions& options) {
  Subject subject = subject_of(graph, job, pins);
  const Finalists finalists = search_meshes(subject, options);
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
  const std::vector<MeshTask> tasks = tasks_by_bound(subject, {.threads = 1});
  const auto pick = [&](const auto& options) {
    seed = mix(seed, options.size());
    return options[seed % options.size()];
  };
  const MeshTask task = pick(tasks);
  const std::vector<int64_t> sizes = micro_batch_sizes(subject, task.shape);
  // Layout pins are known to hold only where the bound was taken.
  Setting setting = pins.layouts.empty()
                        ? setting_for(subject, task.shape, task.shard_degree, pick(sizes))
                        : setting_for(subject, task.shape,
                                      shard_degrees(subject, task.shape).front(), sizes.back());
  const Finalist finalist = SettingSearch(subject, std::move(setting), {}).sample(seed);
  return plan_for(std::move(subject), finalist, false);
}

}  // namespace shardplan
