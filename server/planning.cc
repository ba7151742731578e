#include "server/planning.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "base/printable.h"
#include "base/within.h"
#include "planner/import/hugging_face.h"
#include "planner/search/search.h"
#include "server/graph_messages.h"
#include "server/job_messages.h"
#include "server/model_file.h"
#include "server/plan_messages.h"

namespace shardplan {
namespace {

constexpr double kBytesPerGigabit = 1e9 / 8;

std::string label_of(const v1::File& file, std::string_view otherwise) {
  return printable(file.name().empty() ? otherwise : file.name());
}

Cluster read_cluster_source(const v1::ClusterSource& source) {
  if (source.has_preset()) return parse_cluster_preset(source.preset());
  if (source.has_cluster()) return from_message(source.cluster());
  if (!source.has_file()) refuse("cluster needs a preset such as h100:2x8, a file or a cluster");
  return within(label_of(source.file(), "cluster"),
                [&] { return parse_cluster_file(source.file().content()); });
}

Cluster read_cluster(const v1::ClusterSource& source) {
  Cluster cluster = read_cluster_source(source);
  if (source.has_inter_node_gbps()) {
    cluster.between_nodes.bandwidth = source.inter_node_gbps() * kBytesPerGigabit;
    within(fmt::format("inter_node_gbps (--inter-node-gbps) {}", source.inter_node_gbps()),
           [&] { check_cluster(cluster); });
  }
  return cluster;
}

ImportedModel read_graph(const v1::Graph& message, int64_t asked_length) {
  Graph graph = from_message(message);
  const std::optional<int64_t> own_length = sequence_length(graph);
  if (asked_length != 0 && asked_length != own_length) {
    refuse("sequence_length (--seq-len) is {}, but a graph cannot be resized and this one has {}",
           asked_length, own_length ? std::to_string(*own_length) : "no sequence");
  }
  return {.graph = std::move(graph)};
}

ImportedModel read_model(const v1::ModelSource& source, const Job& job) {
  const int64_t length = source.sequence_length();
  if (length < 0) refuse("sequence_length (--seq-len) must be positive, not {}", length);
  if (source.has_graph()) return read_graph(source.graph(), length);
  if (!source.has_file()) refuse("model needs a file or a graph");
  return within(label_of(source.file(), "model"), [&] {
    const std::string& content = source.file().content();
    if (const auto graph = parse_graph_file(content)) return read_graph(*graph, length);
    ImportedModel model = import_hugging_face(content, length);
    if (job.global_batch == 0) refuse("a config has no batch; give global_batch (--global-batch)");
    return model;
  });
}

// Reads a request, and answers with the plan that `make` gives for its graph, job and pins.
template <typename Make>
v1::Plan answer_with(const v1::PlanRequest& request, Make make) {
  if (request.threads() < 0) refuse("threads must be 0 or more, not {}", request.threads());
  const Job job = from_message(request.job(), read_cluster(request.cluster()));
  const ImportedModel model = read_model(request.model(), job);
  Plan plan = make(model.graph, job, from_message(request.pins()));
  plan.warnings.insert(plan.warnings.begin(), model.warnings.begin(), model.warnings.end());
  return to_message(plan);
}

v1::Progress write_progress(const Progress& progress) {
  v1::Progress message;
  message.set_bounded(progress.bounded);
  message.set_done(progress.done);
  message.set_total(progress.total);
  if (progress.best_step_seconds) message.set_best_step_seconds(*progress.best_step_seconds);
  return message;
}

}  // namespace

v1::Plan answer_plan(const v1::PlanRequest& request, const std::stop_token& stop,
                     const std::function<void(const v1::Progress&)>& on_progress) {
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  SearchOptions options{.threads = std::min(request.threads(), cores), .stop = stop};
  if (on_progress) {
    options.on_progress = [&](const Progress& progress) { on_progress(write_progress(progress)); };
  }
  return answer_with(request, [&](const Graph& graph, const Job& job, const Pins& pins) {
    Plan plan = request.has_sample_seed() ? sample_plan(graph, job, pins, request.sample_seed())
                                          : find_plan(graph, job, pins, options);
    throw_if_stopped(stop);  // writing out a large plan can take longer than finding it
    return plan;
  });
}

v1::Plan answer_estimate(const v1::PlanRequest& request) {
  if (request.has_sample_seed()) refuse("sample_seed is for Plan; Estimate has nothing to choose");
  return answer_with(request, classic_plan);
}

}  // namespace shardplan
