#include "server/planning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "planner/explain/hidden_batch.h"
#include "planner/export/export.h"
#include "planner/search/search.h"
#include "planner/solver/contest_file.h"
#include "planner/solver/gzip.h"
#include "planner/verify/validate.h"
#include "server/job_messages.h"
#include "server/plan_writing.h"
#include "server/planning_input.h"
#include "server/server.h"
#include "server/strategy_file/pins.h"
#include "server/wire.h"

namespace shardplan {
namespace {

// Reads a request, and answers with the plan that `make` gives for its graph, job and pins.
template <typename Make>
v1::Plan answer_with(const v1::PlanRequest& request, const std::stop_token& stop, Make make) {
  std::vector<std::string> warnings;
  const Job job = read_job(request.job(), request.cluster(), request.pins(), warnings);
  const ImportedModel model = read_model(request.model(), job, stop);
  throw_if_stopped(stop);
  const Pins asked = from_message(request.pins());
  Plan plan = plan_with_strategy_files(
      request, model.graph, job, asked,
      [&](const Pins& pins) { return make(model.graph, job, pins); }, stop);
  warnings.insert(warnings.end(), model.warnings.begin(), model.warnings.end());
  plan.warnings.insert(plan.warnings.begin(), warnings.begin(), warnings.end());
  v1::Plan answer = validated_message(plan, stop);
  if (request.pins().ByteSizeLong() > 0) *answer.mutable_pins() = request.pins();
  fill(answer.mutable_batch_dims(), hidden_batch_dims(plan, model.graph));
  if (asked.target) {
    check_expressible(plan, *asked.target);
  } else if (const auto warning = runtime_warning(plan)) {
    answer.add_warnings(*warning);
  }
  return answer;
}

v1::Progress write_progress(const Progress& progress) {
  v1::Progress message;
  message.set_bounded(progress.bounded);
  message.set_done(progress.done);
  message.set_total(progress.total);
  if (progress.best_step_seconds) message.set_best_step_seconds(*progress.best_step_seconds);
  return message;
}

bool wants_problem(const v1::PlanRequest& request) {
  if (!v1::ProblemFormat_IsValid(request.problem_format())) {
    refuse("problem_format is unknown (enum value {})", static_cast<int>(request.problem_format()));
  }
  return request.problem_format() != v1::PROBLEM_FORMAT_UNSPECIFIED;
}

std::string problem_file(const solver::Problem& problem, v1::ProblemFormat format) {
  const std::string text = solver::write_problem(problem);
  return format == v1::PROBLEM_FORMAT_JSON_GZIP ? solver::gzip(text) : text;
}

}  // namespace

void check_plan_size(const v1::Plan& answer, int64_t most_bytes) {
  const auto bytes = static_cast<int64_t>(answer.ByteSizeLong());
  if (bytes <= most_bytes) return;
  refuse(
      "the plan takes {} bytes, past the limit of {} on a message; shorter names or fewer stages "
      "would help",
      bytes, most_bytes);
}

v1::Plan validated_message(const Plan& plan, const std::stop_token& stop) {
  const std::vector<std::string> faults = plan_faults(plan, stop);
  if (faults.empty()) return to_message(plan, stop);
  throw std::logic_error(
      fmt::format("the planner made a wrong plan, which is a bug:\n{}", fmt::join(faults, "\n")));
}

v1::Plan answer_plan(const v1::PlanRequest& request, const std::stop_token& stop,
                     const std::function<void(const v1::Progress&)>& on_progress) {
  SearchOptions options{.threads = read_threads(request.threads()), .stop = stop};
  if (on_progress) {
    options.on_progress = [&](const Progress& progress) { on_progress(write_progress(progress)); };
  }
  std::optional<std::string> file;
  if (wants_problem(request)) {
    if (request.has_sample_seed()) {
      refuse("a random plan (--sample) has no problem to write (--write-problem)");
    }
    options.on_problem = [&](const solver::Problem& problem) {
      file = problem_file(problem, request.problem_format());
    };
  }
  v1::Plan answer =
      answer_with(request, stop, [&](const Graph& graph, const Job& job, const Pins& pins) {
        return request.has_sample_seed()
                   ? sample_plan(graph, job, pins, request.sample_seed(), stop)
                   : find_plan(graph, job, pins, options);
      });
  if (file) answer.set_problem(std::move(*file));
  check_plan_size(answer, kMaxMessageBytes);
  return answer;
}

v1::Plan answer_estimate(const v1::PlanRequest& request, const std::stop_token& stop) {
  throw_if_stopped(stop);
  read_threads(request.threads());
  if (request.has_sample_seed()) refuse("sample_seed is for Plan; Estimate has nothing to choose");
  if (wants_problem(request)) refuse("problem_format is for Plan; Estimate has nothing to choose");
  v1::Plan answer =
      answer_with(request, stop, [&](const Graph& graph, const Job& job, const Pins& pins) {
        return classic_plan(graph, job, with_tp_of_files(request, job, pins), stop);
      });
  check_plan_size(answer, kMaxMessageBytes);
  return answer;
}

}  // namespace shardplan
