#include "planner/search/search.h"

#include <algorithm>

#include "base/errors.h"
#include "base/hash.h"
#include "planner/plan/assemble.h"
#include "planner/search/agenda.h"
#include "planner/search/fallbacks.h"
#include "planner/search/finding.h"
#include "planner/search/shortfall.h"

namespace shardplan {
namespace {

std::string work_limit_note(const SearchOptions& options) {
  return fmt::format(
      "the limit of {} units of search work left some meshes and layouts untried; pinning dp, tp, "
      "cp, pp, zero and the micro-batch (--dp and so on) spends it where it matters",
      options.work_limit);
}

std::string target_note(const Pins& pins) {
  if (!pins.target) return "";
  return fmt::format("\nOnly what {} can run was searched.", target_name(*pins.target));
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

Plan plan_for(Subject subject, const Finalist& finalist, bool classic,
              const std::stop_token& stop) {
  Pricer pricer(*finalist.setting, stop);
  Plan plan = assemble_plan(pricer, *finalist.choices, finalist.staging, std::move(subject.whole),
                            subject.stand_ins);
  plan.classic = classic && subject.pins.layouts.empty() && plan.degrees.zero;
  plan.warnings = std::move(subject.warnings);
  std::ranges::move(fallbacks_taken(subject, finalist, plan.degrees),
                    std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

Plan find_plan(const Graph& graph, const Job& job, const Pins& pins, const SearchOptions& options) {
  Subject subject = subject_of(graph, job, pins, options.stop);
  Waves waves(options, subject.model.operator_count());
  const Finalists& finalists = waves.finalists();
  const std::vector<std::string> complaints = find_finalists(subject, waves);
  const std::optional<Finalist>& winner = winner_of(finalists);
  if (!winner) {
    const std::string note = waves.cut_short() ? "\n" + work_limit_note(options) : "";
    if (finalists.leanest)
      throw NoSolution(explain_shortfall(subject, *finalists.leanest) + target_note(pins) + note);
    throw BadInput(typical_complaint(complaints) + note);
  }
  if (waves.cut_short()) subject.warnings.push_back(work_limit_note(options));
  if (!finalists.classic && !waves.cut_short() && has_many_meshes(subject)) {
    subject.warnings.emplace_back(
        "no classic layout fits, so only some meshes were searched; pinning pp and cp may find a "
        "much faster plan");
  }
  if (options.on_problem) options.on_problem(problem_behind(subject, *winner, options.stop));
  Plan plan = plan_for(std::move(subject), *winner, &winner == &finalists.classic, options.stop);
  plan.proof = winner->derivation.proof;
  if (const std::optional<Finalist>& classic = finalists.classic) {
    plan.baseline = {degrees_of(*classic->setting, *classic->choices, classic->staging),
                     classic->estimate.step_seconds, classic->estimate.peak_memory_bytes};
  }
  return plan;
}

Plan classic_plan(const Graph& graph, const Job& job, const Pins& pins,
                  const std::stop_token& stop) {
  Pins degrees = pins;
  for (const auto degree : {&Pins::tp, &Pins::cp, &Pins::ep, &Pins::pp, &Pins::virtual_stages}) {
    degrees.*degree = (pins.*degree).value_or(1);
  }
  Subject subject = subject_of(graph, job, degrees, stop);
  Effort effort(stop);
  const Finalist finalist = classic_finalist(subject, effort);
  return plan_for(std::move(subject), finalist, true, stop);
}

Plan sample_plan(const Graph& graph, const Job& job, const Pins& pins, uint64_t seed,
                 const std::stop_token& stop) {
  const Subject subject = subject_of(graph, job, pins, stop);
  Effort effort(stop);
  const std::vector<MeshShape> shapes = mesh_shapes(subject);
  std::vector<std::string> complaints;
  for (uint64_t turn = 0; turn < shapes.size() && !effort.gives_up(); ++turn) {
    const MeshShape shape = shapes[((mix(0, seed) % shapes.size()) + turn) % shapes.size()];
    try {
      const Finalist finalist =
          open_task(subject, random_task(subject, shape, mix(1, seed)), effort)->sample(seed);
      return plan_for(subject, finalist, false, stop);
    } catch (const BadInput& refusal) {
      complaints.emplace_back(refusal.what());
    }
  }
  throw BadInput(typical_complaint(complaints));
}

}  // namespace shardplan
