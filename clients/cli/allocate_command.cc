#include "clients/cli/allocate_command.h"

#include <algorithm>
#include <chrono>

#include "base/errors.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

// A longer list is for -o or --json.
constexpr int kMostBuffersShown = 20;

v1::AllocateRequest allocate_request(const AllocateOptions& options,
                                     std::chrono::steady_clock::time_point start) {
  v1::AllocateRequest request;
  if (options.threads.value_or(0) < 0) refuse("--threads must be 0 or more");
  check_outputs({{"-o", options.output}}, {{"BUFFERS", options.file}});
  *request.mutable_file() = file_at(options.file);
  if (options.rank) request.set_rank(*options.rank);
  if (options.capacity) request.set_capacity(size_of_flag(*options.capacity, "--capacity"));
  if (options.alignment) request.set_alignment(size_of_flag(*options.alignment, "--alignment"));
  if (options.work) request.set_work_budget(*options.work);
  request.set_seed(options.seed.value_or(0));
  request.set_with_csv(options.output.has_value());
  if (options.time_limit) request.set_time_limit_seconds(seconds_left(*options.time_limit, start));
  return request;
}

std::string exact_bytes_text(int64_t bytes) {
  const std::string exact = counted(bytes, "byte");
  return bytes < 1024 ? exact : fmt::format("{} ({})", exact, bytes_text(bytes));
}

// "2.5% over"
std::string excess_text(int64_t bytes, int64_t other) {
  const double excess =
      static_cast<double>(bytes - other) / static_cast<double>(std::max<int64_t>(other, 1));
  return fmt::format("{} {}", percent_text(std::abs(excess)), excess < 0 ? "under" : "over");
}

void add_step_rows(const v1::AllocateResponse& response, Table& table) {
  const v1::AllocateResponse::Step& step = response.step();
  const int64_t total = response.size() + response.variables_size();
  table.insert(table.begin(), {"Rank", fmt::format("{}, at position {} of the pipeline",
                                                   step.rank(), step.position())});
  table.push_back({"Together", fmt::format("{}, {} the limit of {}", bytes_text(total),
                                           total <= step.memory_limit_bytes() ? "within" : "OVER",
                                           bytes_text(step.memory_limit_bytes()))});
  table.push_back({"Plan's estimate", fmt::format("{} for its fullest rank; this layout is {} it",
                                                  bytes_text(step.estimated_bytes()),
                                                  excess_text(total, step.estimated_bytes()))});
}

std::string offsets_table(const v1::AllocateResponse& response) {
  if (response.buffers().empty()) return "";
  if (response.buffers_size() > kMostBuffersShown)
    return "\n-o FILE or --json lists the offsets.\n";
  Table table = {{"Buffer", "Offset", "Size", ""}};
  for (const auto& buffer : response.buffers()) {
    table.push_back({buffer.id(), std::to_string(buffer.offset()), std::to_string(buffer.size()),
                     buffer.variable() ? "variable" : ""});
  }
  return "\n" + table_text(table, kFlush);
}

std::string allocation_report(const v1::AllocateRequest& request,
                              const v1::AllocateResponse& response, double seconds) {
  const std::string proof =
      response.optimal() ? "proven optimal"
                         : excess_text(response.size(), response.lower_bound()) + " the bound";
  Table table = {{"Buffers", std::to_string(response.buffers_size())},
                 {"Arena", fmt::format("{}, {}", exact_bytes_text(response.size()), proof)},
                 {"Lower bound", exact_bytes_text(response.lower_bound())},
                 {"Heuristic", exact_bytes_text(response.heuristic_size())}};
  if (response.variables_size() > 0) {
    table.push_back({"Variables", exact_bytes_text(response.variables_size())});
  }
  if (request.has_capacity()) {
    const int64_t spare = request.capacity() - response.size() - response.variables_size();
    table.push_back({"Capacity", fmt::format("{}, with {} to spare",
                                             exact_bytes_text(request.capacity()), spare)});
  }
  if (response.has_step()) add_step_rows(response, table);
  table.push_back(
      {"Work", fmt::format("{} in {}{}", response.work(), seconds_text(seconds),
                           response.out_of_time() ? ", cut short by the time limit" : "")});
  return table_text(table) + offsets_table(response);
}

}  // namespace

void run_allocate(const CommonOptions& common, const AllocateOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const Client client(common.server);
  const v1::AllocateRequest request = allocate_request(options, start);
  v1::AllocateResponse response = client.allocate(request);
  print_warnings(response.warnings());
  if (options.output) write_file(*options.output, response.csv());
  if (options.output == "-") return;
  response.clear_csv();
  print(common.json ? to_json(response)
                    : allocation_report(request, response, seconds_since(start)));
}

}  // namespace shardplan::cli
