#include "server/sizing.h"

#include "planner/search/sizing.h"
#include "server/estimate_messages.h"
#include "server/job_messages.h"
#include "server/planning_input.h"
#include "server/wire.h"

namespace shardplan {
namespace {

v1::ClusterSize size_message(const ClusterSize& size, const Cluster& cluster, int64_t tokens) {
  v1::ClusterSize message;
  message.set_nodes(size.nodes);
  message.set_devices(size.nodes * cluster.devices_per_node);
  if (size.refusal) {
    message.set_refusal(*size.refusal);
    return message;
  }
  *message.mutable_degrees() = to_message(size.degrees);
  *message.mutable_estimate() = to_message(size.estimate);
  message.set_samples_per_second(size.samples_per_second);
  message.set_tokens_per_second(size.samples_per_second * static_cast<double>(tokens));
  message.set_scaling(size.scaling);
  message.set_classic(size.classic);
  return message;
}

}  // namespace

v1::SizeResponse answer_size(const v1::SizeRequest& request, const std::stop_token& stop) {
  const SearchOptions options = {.threads = read_threads(request.threads()), .stop = stop};
  std::vector<std::string> warnings;
  Job job = read_job(request.job(), request.cluster(), request.pins(), warnings);
  const ImportedModel model = read_model(request.model(), job, stop);
  SizesToTry asked = {to_vector(request.nodes())};
  if (request.has_max_nodes()) asked.max_nodes = request.max_nodes();
  const Sizing sizing =
      size_cluster(model.graph, job, from_message(request.pins()), asked, options);

  v1::SizeResponse response;
  response.set_fewest_nodes(sizing.fewest_nodes);
  response.set_shortfall(sizing.shortfall);
  job.cluster.nodes = sizing.fewest_nodes;
  *response.mutable_cluster() = to_message(job.cluster);
  response.set_model(model.graph.name);
  response.set_parameter_count(parameter_count(model.graph));
  response.set_global_batch(sizing.global_batch);
  response.set_sequence_length(sequence_length(model.graph).value_or(0));
  for (const ClusterSize& size : sizing.sizes) {
    *response.add_sizes() = size_message(size, job.cluster, response.sequence_length());
  }
  for (const auto& list : {warnings, model.warnings, sizing.warnings}) {
    response.mutable_warnings()->Add(list.begin(), list.end());
  }
  return response;
}

}  // namespace shardplan
