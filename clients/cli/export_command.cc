// shardplan export.
#include <filesystem>

#include <fmt/format.h>

#include "base/printable.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"

namespace shardplan::cli {

void run_export(const CommonOptions& common, const ExportOptions& options) {
  const std::string output = options.output.value_or("-");
  v1::ExportRequest request;
  request.set_target(parse_choice<v1::Target>(options.target, "--to"));
  check_outputs({{"-o", options.output}}, {{"PLAN", options.plan}});
  *request.mutable_file() = file_at(options.plan);
  if (output != "-")
    request.set_file_name(printable(std::filesystem::path(output).filename().string()));
  if (options.stage) request.set_stage(*options.stage);
  const v1::ExportResponse response = Client(common.server).export_plan(request);
  print_warnings(response.warnings());
  if (output != "-" || !common.json) {
    write_file(output, response.has_binary() ? response.binary() : response.text());
  }
  if (common.json) print(to_json(response));
  for (const std::string& note : response.notes()) {
    fmt::print(stderr, "shardplan: note: {}\n", printable(note));
  }
}

}  // namespace shardplan::cli
