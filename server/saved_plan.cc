#include "server/saved_plan.h"

#include "base/within.h"
#include "planner/explain/decisions.h"
#include "server/job_messages.h"
#include "server/plan_file.h"
#include "server/plan_writing.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {

SavedPlan read_saved_plan(const v1::File* file, const v1::Plan* message,
                          const std::stop_token& stop) {
  if (message != nullptr) {
    return {valid_plan(*message, stop), message->pins(), to_vector(message->batch_dims())};
  }
  if (file == nullptr) refuse("give a plan, or a file that holds one");
  return within(label_of(*file, "plan"), [&] {
    std::vector<std::string> notes;
    const v1::Plan read = parse_plan_file(file->content(), stop, notes);
    return SavedPlan{valid_plan(read, stop), read.pins(), to_vector(read.batch_dims()),
                     std::move(notes)};
  });
}

void reprice(SavedPlan& saved, const v1::ClusterSource& cluster,
             std::optional<int64_t> memory_limit_bytes, const std::stop_token& stop) {
  Job job = saved.plan.job;
  v1::ClusterSource source = cluster;
  if (source.source_case() == v1::ClusterSource::SOURCE_NOT_SET) {
    *source.mutable_cluster() = to_message(job.cluster);
  }
  job.cluster = read_cluster(source, &saved.notes);
  const int64_t device_bytes = job.cluster.device.memory_bytes;
  const bool outgrows_device = device_bytes < saved.plan.job.cluster.device.memory_bytes &&
                               job.memory_limit_bytes > device_bytes;
  if (memory_limit_bytes || outgrows_device) job.memory_limit_bytes = memory_limit_bytes;
  saved.plan = repriced(saved.plan, job, stop);
}

v1::PlanSummary summary_of(const Plan& plan, const std::stop_token& stop) {
  const v1::Plan whole = to_message(plan, stop);  // the fingerprint needs all of it
  v1::PlanSummary summary;
  summary.set_fingerprint(whole.fingerprint());
  summary.set_model(whole.graph().name());
  summary.set_parameter_count(whole.parameter_count());
  summary.set_sequence_length(whole.sequence_length());
  *summary.mutable_job() = whole.job();
  *summary.mutable_cluster() = whole.cluster();
  *summary.mutable_device_matrix() = whole.device_matrix();
  *summary.mutable_roles() = whole.roles();
  *summary.mutable_degrees() = whole.degrees();
  summary.set_classic(whole.classic());
  summary.set_micro_batches(whole.micro_batches());
  *summary.mutable_estimate() = whole.estimate();
  return summary;
}

}  // namespace shardplan
