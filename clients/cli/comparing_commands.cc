#include "clients/cli/comparing_commands.h"

#include "base/errors.h"
#include "clients/cli/client.h"
#include "clients/cli/diff_report.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/request_parts.h"

namespace shardplan::cli {

void run_diff(const CommonOptions& common, const DiffOptions& options) {
  if (options.first == "-" && options.second == "-") refuse("FIRST and SECOND cannot both be -");
  v1::DiffRequest request;
  *request.mutable_first_file() = file_at(options.first);
  *request.mutable_second_file() = file_at(options.second);
  const v1::DiffResponse response = Client(common.server).diff(request);
  print_warnings(response.warnings());
  print(common.json ? to_json(response) : diff_report(response, options.all));
}

void run_reprice(const CommonOptions& common, const RepriceOptions& options) {
  if (options.plan == "-" && options.cluster == "-") refuse("PLAN and --cluster cannot both be -");
  check_outputs({{"-o", options.output}}, {{"--cluster", options.cluster}});  // PLAN may be renewed
  v1::RepriceRequest request;
  if (options.cluster) *request.mutable_cluster() = cluster_source(*options.cluster);
  if (options.inter_node_gbps) {
    request.mutable_cluster()->set_inter_node_gbps(*options.inter_node_gbps);
  }
  if (options.memory_limit) {
    request.set_memory_limit_bytes(size_of_flag(*options.memory_limit, "--memory-limit"));
  }
  *request.mutable_file() = file_at(options.plan);
  const v1::Plan plan = Client(common.server).reprice(request);
  print_warnings(plan.warnings());
  if (options.output) write_file(*options.output, to_json(plan));
  if (options.output == "-") return;
  print(common.json ? to_json(plan) : plan_report(plan, /*searched=*/false));
}

}  // namespace shardplan::cli
