#include "clients/cli/explain_command.h"

#include "base/errors.h"
#include "base/printable.h"
#include "clients/cli/client.h"
#include "clients/cli/explain_report.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/planning_request.h"
#include "clients/cli/request_parts.h"

namespace shardplan::cli {
namespace {

void check_explain_paths(const CommonOptions& common, const ExplainOptions& options) {
  if (options.plan == "-" && options.cluster == "-") refuse("PLAN and --cluster cannot both be -");
  if (options.html == "-" && options.trace == "-") refuse("--html and --trace cannot both be -");
  if (common.json && (options.html == "-" || options.trace == "-")) {
    refuse("{} - and --json cannot both go to standard output",
           options.html == "-" ? "--html" : "--trace");
  }
  check_outputs({{"--html", options.html}, {"--trace", options.trace}},
                {{"PLAN", options.plan}, {"--cluster", options.cluster}});
}

v1::ExplainRequest explain_request(const CommonOptions& common, const ExplainOptions& options) {
  v1::ExplainRequest request;
  if (options.memory_limit)
    request.set_memory_limit_bytes(size_of_flag(*options.memory_limit, "--memory-limit"));
  if (options.cluster) *request.mutable_cluster() = cluster_source(*options.cluster);
  if (options.inter_node_gbps)
    request.mutable_cluster()->set_inter_node_gbps(*options.inter_node_gbps);
  if (options.detail) {
    if (options.detail->empty()) refuse("--detail takes the name of an operator or a parameter");
    request.set_detail(printable(*options.detail));
  }
  if (options.why_not) *request.mutable_why_not() = pins_of(*options.why_not);
  request.set_with_runners_up(options.runners_up);
  request.set_with_timeline(common.json);
  request.set_with_html(options.html.has_value());
  request.set_with_trace(options.trace.has_value());
  request.set_threads(options.threads.value_or(0));
  *request.mutable_file() = file_at(options.plan);
  return request;
}

}  // namespace

void run_explain(const CommonOptions& common, const ExplainOptions& options) {
  check_explain_paths(common, options);
  const v1::ExplainRequest request = explain_request(common, options);
  v1::Explanation explanation = Client(common.server).explain(request);
  print_warnings(explanation.warnings());
  if (options.html) write_file(*options.html, explanation.html());
  if (options.trace) write_file(*options.trace, explanation.trace());
  if (options.html == "-" || options.trace == "-") return;
  explanation.clear_html();
  explanation.clear_trace();
  if (!options.runners_up) explanation.clear_runners_up();  // they came for the page
  print(common.json ? to_json(explanation) : explain_report(explanation, options.all));
}

}  // namespace shardplan::cli
