// shardplan plan and shardplan estimate.
#include "base/errors.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/planning_request.h"
#include "clients/cli/progress_line.h"
#include "clients/cli/rank_report.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

v1::PlanRequest plan_request(const PlanOptions& options) {
  v1::PlanRequest request;
  *request.mutable_job() = job_of(options);
  *request.mutable_pins() = pins_of(options.pins);
  if (options.cluster == "-" && options.model == "-")
    refuse("MODEL and --cluster cannot both be -");
  *request.mutable_cluster() = cluster_source(options.cluster);
  if (options.inter_node_gbps)
    request.mutable_cluster()->set_inter_node_gbps(*options.inter_node_gbps);
  *request.mutable_model() = model_source(options);
  std::vector<NamedPath> inputs = {{"MODEL", model_path(options)}, {"--cluster", options.cluster}};
  for (const std::string& path : options.pins.strategy_files) {
    inputs.push_back({"--strategy-file", path});
    *request.add_strategy_files() = file_at(path);
  }
  request.set_threads(options.threads.value_or(0));
  if (options.sample) request.set_sample_seed(*options.sample);
  if (const std::optional<std::string>& path = options.problem_output) {
    if (path == options.output) refuse("-o and --write-problem cannot both be {}", *path);
    request.set_problem_format(path->ends_with(".gz") ? v1::PROBLEM_FORMAT_JSON_GZIP
                                                      : v1::PROBLEM_FORMAT_JSON);
  }
  check_outputs({{"-o", options.output}, {"--write-problem", options.problem_output}}, inputs);
  return request;
}

v1::Plan search(const Client& client, const v1::PlanRequest& request) {
  ProgressLine line;
  return client.plan(request, [&](const v1::Progress& progress) {
    const std::string best =
        progress.has_best_step_seconds()
            ? ", best step so far " + seconds_text(progress.best_step_seconds())
            : "";
    line.show(
        fmt::format("searching: {} of {} candidates{}", progress.done(), progress.total(), best));
  });
}

void show_rank(int32_t rank, const CommonOptions& common, const PlanOptions& options) {
  v1::ViewPlanRequest request;
  *request.mutable_plan_request() = plan_request(options);
  request.set_rank(rank);
  request.set_with_programs(options.with_programs);
  const v1::RankView view = Client(common.server).view_plan(request);
  print_warnings(view.warnings());
  print(common.json ? to_json(view) : rank_report(view));
}

void deliver(const v1::Plan& plan, const CommonOptions& common, const PlanOptions& options,
             bool searched) {
  print_warnings(plan.warnings());
  const std::string json = common.json || options.output ? to_json(plan) : "";
  if (options.output) write_file(*options.output, json);
  if (options.output == "-" || options.problem_output == "-") return;
  print(common.json ? json : plan_report(plan, searched));
}

}  // namespace

void run_plan(const CommonOptions& common, const PlanOptions& options) {
  if (options.rank) {
    show_rank(*options.rank, common, options);
    return;
  }
  const v1::PlanRequest request = plan_request(options);
  v1::Plan plan = search(Client(common.server), request);
  if (options.problem_output) {
    if (!plan.has_problem()) throw std::runtime_error("the server is too old for --write-problem");
    write_file(*options.problem_output, plan.problem());
    plan.clear_problem();
  }
  deliver(plan, common, options, /*searched=*/!options.sample);
}

void run_estimate(const CommonOptions& common, const PlanOptions& options) {
  const v1::PlanRequest request = plan_request(options);
  deliver(Client(common.server).estimate(request), common, options, /*searched=*/false);
}

}  // namespace shardplan::cli
