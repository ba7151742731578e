// shardplan plan and shardplan estimate.
#include <filesystem>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/onnx_reading.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/progress_line.h"
#include "clients/cli/rank_report.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

namespace fs = std::filesystem;

int64_t positive(int64_t value, std::string_view flag) {
  if (value < 1) refuse("{} must be at least 1, not {}", flag, value);
  return value;
}

v1::NamedDimension dimension_of(const std::string& text) {
  const size_t equals = text.rfind('=');
  const bool has_name = equals != 0 && equals != std::string::npos;
  const std::optional<int64_t> length =
      has_name ? parse_integer(trim(std::string_view(text).substr(equals + 1))) : std::nullopt;
  if (!length) refuse("--dim takes NAME=N, such as height=224, not {}", in_quotes(text));
  v1::NamedDimension dimension;
  dimension.set_name(printable(trim(std::string_view(text).substr(0, equals))));
  dimension.set_length(*length);
  return dimension;
}

v1::ModelSource model_source(const PlanOptions& options) {
  std::error_code unreadable;  // read_file says so
  const bool is_folder = options.model != "-" && fs::is_directory(options.model, unreadable);
  v1::ModelSource source;
  *source.mutable_file() =
      model_file_at(is_folder ? (fs::path(options.model) / "config.json").string() : options.model);
  if (options.sequence_length) {
    source.set_sequence_length(positive(*options.sequence_length, "--seq-len"));
  }
  for (const std::string& text : options.dimensions) *source.add_dimensions() = dimension_of(text);
  return source;
}

v1::Job job_of(const PlanOptions& options) {
  v1::Job job;
  if (options.global_batch) job.set_global_batch(positive(*options.global_batch, "--global-batch"));
  if (options.runtime) job.set_runtime(parse_choice<v1::Runtime>(*options.runtime, "--runtime"));
  if (options.optimizer) {
    job.set_optimizer(parse_choice<v1::Optimizer>(*options.optimizer, "--optimizer"));
  }
  if (options.attention) {
    job.set_attention(parse_choice<v1::AttentionKernel>(*options.attention, "--attention"));
  }
  if (options.precision) job.set_precision(dtype_of(*options.precision));
  if (options.memory_limit)
    job.set_memory_limit_bytes(size_of_flag(*options.memory_limit, "--memory-limit"));
  if (options.headroom) job.set_headroom(*options.headroom);
  return job;
}

v1::LayoutPin layout_pin_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    refuse("--pin takes GLOB=LAYOUT, such as '*.q_proj.weight=tp,_', not {}", in_quotes(text));
  }
  v1::LayoutPin pin;
  pin.set_glob(printable(text.substr(0, equals)));
  pin.set_layout(printable(text.substr(equals + 1)));
  return pin;
}

v1::Pins pins_of(const PinOptions& options) {
  v1::Pins pins;
  if (options.dp) pins.set_dp(*options.dp);
  if (options.tp) pins.set_tp(*options.tp);
  if (options.cp) pins.set_cp(*options.cp);
  if (options.ep) pins.set_ep(*options.ep);
  if (options.pp) pins.set_pp(*options.pp);
  if (options.virtual_stages) pins.set_virtual_stages(*options.virtual_stages);
  if (options.micro_batch) pins.set_micro_batch(*options.micro_batch);
  if (options.shard_degree) pins.set_shard_degree(*options.shard_degree);
  if (options.zero) pins.set_zero(*options.zero);
  if (options.sequence_parallel) pins.set_sequence_parallel(*options.sequence_parallel);
  if (options.recompute) {
    pins.set_recompute(parse_choice<v1::Recompute>(*options.recompute, "--recompute"));
  }
  for (const std::string& text : options.layouts) *pins.add_layouts() = layout_pin_of(text);
  if (options.target) pins.set_target(parse_choice<v1::Target>(*options.target, "--for"));
  return pins;
}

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
  for (const std::string& path : options.pins.strategy_files) {
    *request.add_strategy_files() = file_at(path);
  }
  request.set_threads(options.threads.value_or(0));
  if (options.sample) request.set_sample_seed(*options.sample);
  if (const std::optional<std::string>& path = options.problem_output) {
    if (path == options.output) refuse("-o and --write-problem cannot both be {}", *path);
    request.set_problem_format(path->ends_with(".gz") ? v1::PROBLEM_FORMAT_JSON_GZIP
                                                      : v1::PROBLEM_FORMAT_JSON);
  }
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
  *request.mutable_plan() = plan_request(options);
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
