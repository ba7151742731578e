// shardplan calibrate.
#include <utility>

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

// Logs fit only delays and bandwidths.
std::string figure_text(double value, const std::string& unit) {
  return unit == "s" ? fmt::format("{:.2f} us", value * 1e6)
                     : fmt::format("{:.4g} G{}", value / 1e9, unit);
}

Table runs_table(const v1::CalibrateResponse& response) {
  Table table = {{"Run", "Collective", "Ranks", "Rows"}};
  for (const v1::LoggedRun& run : response.runs()) {
    table.push_back({fmt::format("{}:{}", run.file(), run.line()), word_for(run.kind()),
                     fmt::format("{} x {}", counted(run.nodes(), "node"), run.ranks_per_node()),
                     std::to_string(run.rows())});
  }
  return table;
}

Table fits_table(const v1::CalibrateResponse& response) {
  Table table = {{"Fitted", "Before", "After", "Error of the fit"}};
  for (const v1::Fit& fit : response.fits()) {
    std::string error = fmt::format("mean {:.1f}%, worst {:.1f}%, over {}", 100 * fit.mean_error(),
                                    100 * fit.worst_error(), counted(fit.timings(), "row"));
    if (fit.figures().empty()) table.push_back({"nothing", "", "", error});
    for (const v1::FittedFigure& figure : fit.figures()) {
      table.push_back({figure.name(), figure_text(figure.before(), figure.unit()),
                       figure_text(figure.after(), figure.unit()), std::exchange(error, "")});
    }
  }
  return table;
}

std::string calibration_report(const v1::CalibrateResponse& response) {
  std::string report = fmt::format("{}\n{}\nKept: {}\n", table_text(runs_table(response)),
                                   table_text(fits_table(response)), listed(response.kept()));
  for (const std::string& note : response.notes()) report += "Note: " + printable(note) + "\n";
  return report;
}

}  // namespace

void run_calibrate(const CommonOptions& common, const CalibrateOptions& options) {
  v1::CalibrateRequest request;
  *request.mutable_cluster() = cluster_source(options.cluster);
  for (const std::string& log : options.logs) {
    check_outputs({{"-o", options.output}}, {{"FILE", log}});  // the cluster file may be renewed
    *request.add_logs() = file_at(log);
  }
  v1::RunHints& hints = *request.mutable_hints();
  if (options.collective) {
    hints.set_collective(parse_choice<v1::StepKind>(*options.collective, "--collective"));
  }
  if (options.ranks) hints.set_ranks(*options.ranks);
  if (options.nodes) hints.set_nodes(*options.nodes);

  const v1::CalibrateResponse response = Client(common.server).calibrate(request);
  print_warnings(response.warnings());
  if (options.output) write_file(*options.output, response.cluster_file());
  if (options.output != "-") print(common.json ? to_json(response) : calibration_report(response));
}

}  // namespace shardplan::cli
