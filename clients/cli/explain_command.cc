#include "clients/cli/explain_command.h"

#include <filesystem>
#include <vector>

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

// A path and the flag that gave it.
struct NamedPath {
  std::string_view flag;
  std::optional<std::string> path;
};

bool is_one_file(const std::string& first, const std::string& second) {
  namespace fs = std::filesystem;
  if (first == "-" || second == "-") return false;
  std::error_code unreadable;  // reading or writing says so
  const fs::path resolved = fs::weakly_canonical(fs::absolute(first, unreadable), unreadable);
  return !resolved.empty() &&
         resolved == fs::weakly_canonical(fs::absolute(second, unreadable), unreadable);
}

// No output may take the place of an input or of another output.
void check_explain_paths(const CommonOptions& common, const ExplainOptions& options) {
  if (options.plan == "-" && options.cluster == "-") refuse("PLAN and --cluster cannot both be -");
  if (options.html == "-" && options.trace == "-") refuse("--html and --trace cannot both be -");
  std::vector<NamedPath> taken = {{"PLAN", options.plan}, {"--cluster", options.cluster}};
  for (const NamedPath& output :
       {NamedPath{"--html", options.html}, NamedPath{"--trace", options.trace}}) {
    if (!output.path) continue;
    if (output.path == "-" && common.json)
      refuse("{} - and --json cannot both go to standard output", output.flag);
    for (const NamedPath& other : taken) {
      if (other.path && is_one_file(*other.path, *output.path)) {
        refuse("{} would overwrite {}, which is the file of {}", output.flag, *output.path,
               other.flag);
      }
    }
    taken.push_back(output);
  }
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
