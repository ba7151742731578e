#include "server/calibrating.h"

#include "base/within.h"
#include "planner/cost/calibration.h"
#include "planner/cost/cluster_text.h"
#include "planner/cost/nccl_runs.h"
#include "server/enums.h"
#include "server/job_messages.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr std::array kTimedKernels = {
    std::pair(TimedKernel::kAdd, v1::KERNEL_KIND_ADD),
    std::pair(TimedKernel::kMatmul, v1::KERNEL_KIND_MATMUL),
    std::pair(TimedKernel::kAttention, v1::KERNEL_KIND_ATTENTION),
};

CollectiveTiming read_collective_timing(const v1::CollectiveTiming& message) {
  return {.kind = from_wire(kStepKinds, message.kind(), "a collective's kind"),
          .spread = {.per_node = message.ranks_per_node(), .nodes = message.nodes()},
          .bytes = message.bytes(),
          .seconds = message.seconds()};
}

KernelTiming read_kernel_timing(const v1::KernelTiming& message) {
  return {.kind = from_wire(kTimedKernels, message.kind(), "a kernel's kind"),
          .sizes = to_vector(message.sizes()),
          .dtype = read_precision(message.precision()),
          .seconds = message.seconds()};
}

RunHints read_run_hints(const v1::RunHints& message) {
  const auto positive = [](std::string_view name, int64_t number) {
    if (number < 1) refuse("hints.{0} (--{0}) must be at least 1, not {1}", name, number);
    return number;
  };
  RunHints hints;
  if (message.collective() != v1::STEP_KIND_UNSPECIFIED) {
    hints.collective = from_wire(kStepKinds, message.collective(), "hints.collective");
  }
  if (message.has_ranks()) hints.ranks = positive("ranks", message.ranks());
  if (message.has_nodes()) hints.nodes = positive("nodes", message.nodes());
  return hints;
}

v1::LoggedRun write_logged_run(const std::string& file, const NcclRun& run) {
  v1::LoggedRun message;
  message.set_file(file);
  message.set_line(run.line);
  message.set_kind(to_wire(kStepKinds, run.timings[0].kind));
  message.set_nodes(run.timings[0].spread.nodes);
  message.set_ranks_per_node(run.timings[0].spread.per_node);
  message.set_rows(std::ssize(run.timings));
  return message;
}

v1::Fit write_fit(const Fit& fit) {
  v1::Fit message;
  for (const FittedFigure& figure : fit.figures) {
    v1::FittedFigure& written = *message.add_figures();
    written.set_name(std::string(figure.name));
    written.set_unit(std::string(figure.unit));
    written.set_before(figure.before);
    written.set_after(figure.after);
  }
  message.set_timings(fit.timings);
  message.set_mean_error(fit.mean_error);
  message.set_worst_error(fit.worst_error);
  return message;
}

}  // namespace

v1::CalibrateResponse answer_calibrate(const v1::CalibrateRequest& request) {
  std::vector<std::string> warnings;
  const Cluster start = read_cluster(request.cluster(), &warnings);
  const RunHints hints = read_run_hints(request.hints());
  Timings timings = {.collectives = to_vector(request.collectives(), read_collective_timing),
                     .kernels = to_vector(request.kernels(), read_kernel_timing)};
  v1::CalibrateResponse response;
  fill(response.mutable_warnings(), warnings);
  for (const v1::File& log : request.logs()) {
    const std::string label = label_of(log, "log");
    const NcclRuns found =
        within(label, [&] { return read_nccl_runs(log.content(), start, hints); });
    for (const NcclRun& run : found.runs) {
      *response.add_runs() = write_logged_run(label, run);
      timings.collectives.insert(timings.collectives.end(), run.timings.begin(), run.timings.end());
    }
    for (const std::string& note : found.notes) {
      response.add_notes(fmt::format("{}: {}", label, note));
    }
  }

  const Calibration calibration = calibrate(start, timings);
  response.set_cluster_file(cluster_file_text(calibration.cluster));
  // As the file has it, rounding included, so that both give the same plans.
  *response.mutable_cluster() = to_message(parse_cluster_file(response.cluster_file()));
  fill(response.mutable_fits(), calibration.fits, write_fit);
  for (const std::string_view name : calibration.kept) response.add_kept(std::string(name));
  for (const std::string& note : calibration.notes) response.add_notes(note);
  return response;
}

}  // namespace shardplan
