#include "planner/search/tasks.h"

#include <algorithm>
#include <mutex>

#include "base/errors.h"
#include "base/parallel.h"

namespace shardplan {
namespace {

struct MeshTasks {
  MeshShape shape;
  int64_t shard_degree = 1;
  std::vector<int64_t> micro_batches;
  std::vector<Task> tasks;
  std::string complaint;  // why there are none
};

// Calls `work`, and keeps a refusal as the mesh's complaint: another mesh may suit the pins.
template <typename Work>
void unless_refused(MeshTasks& mesh, Work work) {
  try {
    if (mesh.complaint.empty()) work();
  } catch (const BadInput& refusal) {
    mesh.complaint = refusal.what();
  }
}

void add_bounded_tasks(MeshTasks& mesh, const Subject& subject, const std::stop_token& stop) {
  const int64_t largest = mesh.micro_batches.back();
  const SettingSearch search(subject, setting_for(subject, mesh.shape, mesh.shard_degree, largest),
                             stop);
  for (const int64_t size : mesh.micro_batches) {
    mesh.tasks.push_back(
        {mesh.shape, mesh.shard_degree, size, search.bound(ceil_div(largest, size))});
  }
}

}  // namespace

std::vector<Task> tasks_by_bound(const Subject& subject, const SearchOptions& options) {
  std::vector<MeshTasks> meshes;
  Progress progress;
  for (const MeshShape shape : mesh_shapes(subject)) {
    for (const int64_t degree : shard_degrees(subject, shape)) {
      MeshTasks& mesh = meshes.emplace_back(MeshTasks{shape, degree});
      unless_refused(mesh, [&] { mesh.micro_batches = micro_batch_sizes(subject, shape); });
      progress.total += count(mesh.micro_batches);
    }
  }
  std::mutex reporting;
  parallel_for(count(meshes), options.threads, [&](int index) {
    MeshTasks& mesh = meshes[index];
    unless_refused(mesh, [&] { add_bounded_tasks(mesh, subject, options.stop); });
    const std::lock_guard lock(reporting);
    progress.bounded += count(mesh.micro_batches);
    if (options.on_progress) options.on_progress(progress);
  });
  std::vector<Task> tasks;
  for (const MeshTasks& mesh : meshes)
    tasks.insert(tasks.end(), mesh.tasks.begin(), mesh.tasks.end());
  // A middle mesh has both dp and tp, so its complaint is least likely to be about their absence.
  if (tasks.empty()) throw BadInput(meshes[meshes.size() / 2].complaint);
  std::ranges::stable_sort(tasks, {},
                           [](const Task& task) { return std::pair(!task.bound, task.bound); });
  return tasks;
}

std::unique_ptr<SettingSearch> open_task(const Subject& subject, const Task& task,
                                         const std::stop_token& stop) try {
  return std::make_unique<SettingSearch>(
      subject, setting_for(subject, task.shape, task.shard_degree, task.micro_batch), stop);
} catch (const BadInput&) {
  return nullptr;
}

}  // namespace shardplan
