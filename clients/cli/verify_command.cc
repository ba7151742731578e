// shardplan verify.
#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

void add_simulation_rows(const v1::Simulation& simulation, Table& table) {
  table.push_back(
      {"Simulated", fmt::format("one step of {} on {}, with {}",
                                counted(simulation.micro_batches(), "micro-batch", "micro-batches"),
                                counted(simulation.devices(), "device"),
                                counted(simulation.collectives(), "collective"))});
  table.push_back(
      {"Difference", fmt::format("{:.1e} in outputs and {:.1e} in gradients, relative "
                                 "to the unsharded graph",
                                 simulation.output_error(), simulation.gradient_error())});
  if (!simulation.stand_ins().empty()) {
    table.push_back({"Stand-ins", "made-up functions ran for " + listed(simulation.stand_ins())});
  }
}

std::string verification_report(const v1::VerifyResponse& response) {
  Table table = {
      {"Plan", response.fingerprint()},
      {"Checked",
       fmt::format("{} and {} on {}", counted(response.operators(), "operator"),
                   counted(response.groups(), "group"), counted(response.devices(), "device"))}};
  if (response.has_simulation()) add_simulation_rows(response.simulation(), table);
  for (const std::string& note : response.notes()) table.push_back({"Note", note});
  const char* valid = response.has_simulation() ? "valid" : "valid by the validator alone";
  table.push_back({"Result", response.valid() ? valid : counted(response.faults_size(), "fault")});
  return table_text(table);
}

}  // namespace

void run_verify(const CommonOptions& common, const VerifyOptions& options) {
  v1::VerifyRequest request;
  *request.mutable_file() = file_at(options.plan);
  request.set_seed(options.seed.value_or(0));
  const v1::VerifyResponse response = Client(common.server).verify(request);
  print_warnings(response.warnings());
  print(common.json ? to_json(response) : verification_report(response));
  if (response.valid()) return;
  std::string faults;
  for (const std::string& fault : response.faults()) faults += "\n  " + printable(fault);
  refuse("{} is not a valid plan:{}", request.file().name(), faults);
}

}  // namespace shardplan::cli
