#include "server/planning_input.h"

#include <algorithm>

#include "base/cores.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/canonical/canonical.h"
#include "server/graph_limits.h"
#include "server/graph_messages.h"
#include "server/job_messages.h"
#include "server/model_file.h"
#include "server/onnx_file.h"
#include "server/onnx_weights.h"
#include "server/sources.h"

namespace shardplan {
namespace {

ImportedModel read_graph(const v1::Graph& message, int64_t asked_length,
                         const std::stop_token& stop) {
  check_graph_limits(message);
  throw_if_stopped(stop);
  const Graph graph = from_message(message);
  const std::optional<int64_t> own_length = sequence_length(graph);
  if (asked_length != 0 && asked_length != own_length) {
    refuse("sequence_length (--seq-len) is {}, but a graph cannot be resized and this one has {}",
           asked_length, own_length ? std::to_string(*own_length) : "no sequence");
  }
  return {.graph = canonical(graph, stop)};
}

ImportedModel read_onnx(const v1::ModelSource& source, const Job& job,
                        const std::stop_token& stop) {
  check_job(job);
  onnx_import::Sizes sizes = {job.global_batch, source.sequence_length()};
  for (const v1::NamedDimension& dimension : source.dimensions()) {
    if (sizes.named.emplace(dimension.name(), dimension.length()).second) continue;
    refuse("dimensions (--dim): {} is given twice", in_quotes(dimension.name()));
  }
  ImportedModel model = import_model(parse_onnx(source.file().content(), stop), sizes, stop);
  model.graph = canonical_of_export(model.graph, stop);
  return model;
}

}  // namespace

ImportedModel read_model(const v1::ModelSource& source, const Job& job,
                         const std::stop_token& stop) {
  const int64_t length = source.sequence_length();
  if (length < 0) refuse("sequence_length (--seq-len) must be positive, not {}", length);
  if (is_onnx(source.file().content())) {
    return within(label_of(source.file(), "model"), [&] { return read_onnx(source, job, stop); });
  }
  if (!source.dimensions().empty()) refuse("dimensions (--dim) are only for an ONNX model");
  if (source.has_graph()) return read_graph(source.graph(), length, stop);
  if (!source.has_file()) refuse("model needs a file or a graph");
  return within(label_of(source.file(), "model"), [&] {
    const std::string& content = source.file().content();
    std::vector<std::string> warnings;
    if (const auto graph = parse_graph_file(content, stop, &warnings)) {
      return ImportedModel{read_graph(*graph, length, stop).graph, warnings};
    }
    ImportedModel model = import_hugging_face(content, length);
    if (job.global_batch == 0) refuse("a config has no batch; give global_batch (--global-batch)");
    return model;
  });
}

Job read_job(const v1::Job& message, const v1::ClusterSource& cluster, const v1::Pins& pins,
             std::vector<std::string>& warnings) {
  Job job = from_message(message, read_cluster(cluster, &warnings));
  if (pins.target() == v1::TARGET_MEGATRON && message.runtime() == v1::RUNTIME_UNSPECIFIED) {
    job.runtime = Runtime::kMegatron;
  }
  return job;
}

int read_threads(int32_t threads) {
  if (threads < 0) refuse("threads must be 0 or more, not {}", threads);
  return std::min(threads, available_cores());
}

}  // namespace shardplan
