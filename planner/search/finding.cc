#include "planner/search/finding.h"

#include <algorithm>
#include <limits>
#include <memory>

#include "planner/search/agenda.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

// Leads that are followed side by side.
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

Tried search_task(const Subject& subject, const Lead& lead, Scope scope, Effort& effort,
                  Finalists& finalists) {
  const Task task = std::get<Task>(lead.to);
  const std::unique_ptr<SettingSearch> search = open_task(subject, task, effort);
  const std::optional<double> classic = search->offer_classics(finalists);
  if (scope != Scope::kClassic && lead.bound < finalists.searched_to_beat()) {
    if (!classic) search->offer_leanest(finalists);
    search->offer_searched(finalists);
  }
  return {task, classic.value_or(std::numeric_limits<double>::infinity())};
}

double bound_to_beat(Scope scope, const Finalists& finalists, const Progress& progress) {
  if (scope != Scope::kBeyondClassic) return finalists.classic_to_beat();
  return progress.done < kMostLeadsBeyondClassic ? finalists.searched_to_beat() : 0;
}

// None once the search is over.
std::vector<Lead> next_wave(Agenda& agenda, double to_beat, Waves& waves) {
  if (!agenda.has_under(to_beat)) return {};
  if (waves.is_spent()) {
    waves.note_cut_short();
    return {};
  }
  const int width = waves.width(kWave);
  return waves.is_late() ? agenda.take_nearest(width, to_beat) : agenda.take(width, to_beat);
}

std::vector<Tried> search_best_first(const Subject& subject, Scope scope, Waves& waves) {
  const Finalists& finalists = waves.finalists();
  Agenda agenda(subject);
  Progress progress;
  std::vector<Tried> all_tried;
  while (progress.done == 0 || progress.done < progress.total) {
    const std::vector<Lead> wave =
        next_wave(agenda, bound_to_beat(scope, finalists, progress), waves);
    std::vector<std::vector<Lead>> found(wave.size());
    std::vector<std::optional<Tried>> tried(wave.size());
    waves.run(count(wave), [&](int index, Finalists& own, Effort& effort) {
      if (std::holds_alternative<Task>(wave[index].to)) {
        tried[index] = search_task(subject, wave[index], scope, effort, own);
      } else {
        found[index] = agenda.follow(wave[index], effort);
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
    if (const auto& tell = waves.options().on_progress) tell(progress);
  }
  return all_tried;
}

void search_shortlist(const Subject& subject, Waves& waves) {
  Subject classic = subject;
  classic.classic_tp = true;
  std::vector<Tried> tried = search_best_first(classic, Scope::kClassic, waves);
  if (!winner_of(waves.finalists())) {
    search_best_first(subject, Scope::kBeyondClassic, waves);
    return;
  }
  std::ranges::stable_sort(tried, {}, &Tried::seconds);
  const int wanted = std::min(count(tried), kShortlist);
  const int asked = waves.is_spent() ? 0 : waves.width(wanted);
  if (asked < wanted) waves.note_cut_short();
  waves.run(asked, [&](int index, Finalists& own, Effort& effort) {
    search_task(subject, {0, tried[index].task}, Scope::kAll, effort, own);
  });
}

// Each shape at its smallest micro-batch and widest sharding; of many, an even spread. Returns
// why those that do not suit the pins refused. As the last resort, it runs even if the work is
// spent.
std::vector<std::string> search_leanest(const Subject& subject, Waves& waves) {
  const std::vector<MeshShape> shapes = mesh_shapes(subject);
  const int wanted = std::min(count(shapes), kMostLeanMeshes);
  const int asked = waves.width(wanted);
  if (asked < wanted) waves.note_cut_short();
  return waves.run(asked, [&](int index, Finalists& own, Effort& effort) {
    const MeshShape shape = shapes[index * shapes.size() / asked];
    const Task task = {shape, shard_degrees(subject, shape).front(),
                       micro_batch_sizes(subject, shape).front()};
    open_task(subject, task, effort)->offer_leanest(own);
  });
}

// If it finds no plan, it returns why meshes refused.
std::vector<std::string> search(const Subject& subject, Waves& waves) {
  if (has_many_meshes(subject)) {
    search_shortlist(subject, waves);
  } else {
    search_best_first(subject, Scope::kAll, waves);
  }
  if (winner_of(waves.finalists())) return {};
  return search_leanest(subject, waves);
}

}  // namespace

const std::optional<Finalist>& winner_of(const Finalists& finalists) {
  const bool beats_classic =
      finalists.searched &&
      finalists.searched->estimate.step_seconds * kClassicMargin < finalists.classic_to_beat();
  return beats_classic ? finalists.searched : finalists.classic;
}

bool has_many_meshes(const Subject& subject) {
  return count(mesh_shapes(subject)) > kMostMeshesInFull;
}

std::vector<std::string> find_finalists(Subject& subject, Waves& waves) {
  std::vector<std::string> complaints = search(subject, waves);
  if (!winner_of(waves.finalists()) && !waves.finalists().leanest && !waves.is_spent()) {
    subject.any_mesh = true;
    search(subject, waves);
  }
  return complaints;
}

Finalist classic_finalist(const Subject& subject, Effort& effort) {
  const MeshShape shape = mesh_shapes(subject).front();
  Setting setting = setting_for(subject, shape, shard_degrees(subject, shape).front(),
                                micro_batch_sizes(subject, shape).front());
  const bool sequence_parallel = sequence_parallel_modes(subject, setting.mesh).front();
  const int zero = zero_stages(subject, setting.mesh).front();
  return SettingSearch(subject, std::move(setting), effort)
      .classic(sequence_parallel, zero, subject.pins.recompute.value_or(Recompute::kNone));
}

}  // namespace shardplan
