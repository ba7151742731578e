#include "planner/search/agenda.h"

#include <algorithm>
#include <tuple>

#include "base/errors.h"
#include "planner/cost/schedule.h"

namespace shardplan {
namespace {

constexpr int64_t kFitWorkPerTensor = 20;

using FamilyKey = std::tuple<bool, int64_t, int64_t, int64_t>;

FamilyKey family_of(MeshShape shape) { return {shape.tp_outermost, shape.cp, shape.ep, shape.tp}; }

int64_t largest_prime_factor(int64_t number) {
  int64_t factor = 2;
  while (factor < number) {
    if (number % factor == 0) {
      number /= factor;
    } else {
      ++factor;
    }
  }
  return factor;
}

std::optional<int> predecessor(MeshShape shape, const std::map<FamilyKey, int>& families) {
  while (shape.tp > 1) {
    shape.tp /= largest_prime_factor(shape.tp);
    const auto found = families.find(family_of(shape));
    if (found != families.end()) return found->second;
  }
  return std::nullopt;
}

// Whether the training state could fit, spread evenly over every axis that can split it.
bool state_may_fit(const Subject& subject, MeshLead mesh) {
  const Job& job = subject.job;
  double bytes = 0;
  for (TensorId id = 0; id < subject.model.tensor_count(); ++id) {
    const Tensor& tensor = subject.model.tensor(id);
    if (tensor.kind != TensorKind::kParameter || subject.pin_marks[id] != 0) continue;
    const StateBytes each = state_bytes(tensor, job.runtime, job.optimizer, 3);
    bytes += static_cast<double>(product(tensor.shape)) * subject.model.folded.copies[id] *
             (each.stored + each.gradient + each.optimizer);
  }
  const MeshShape shape = mesh.shape;
  const int64_t ways = std::max(mesh.shard_degree, shape.ep) * shape.cp * shape.tp * shape.pp;
  return bytes / static_cast<double>(ways) <= static_cast<double>(memory_limit(job));
}

// For a rank that had every block. It is 0 if the pins do not suit the mesh that is asked.
double least_seconds_per_sample(const Subject& subject, const FamilyLead& family,
                                Effort& effort) try {
  const MeshShape shape = std::ranges::min(family.shapes, {}, &MeshShape::dp);
  const Task largest = {shape, shard_degrees(subject, shape).front(),
                        micro_batch_sizes(subject, shape).back()};
  return open_task(subject, largest, effort)->least_seconds_per_sample();
} catch (const BadInput&) {
  return 0;
}

double least_stretch(const Subject& subject, MeshShape shape, int64_t micro_batch) {
  const int64_t micro_batches = ceil_div(subject.job.global_batch, shape.dp * micro_batch);
  const std::vector<int> counts = virtual_stage_counts(subject, shape.pp, micro_batches);
  return bubble_stretch({shape.pp, counts.empty() ? 1 : counts.back(), micro_batches});
}

}  // namespace

Agenda::Agenda(const Subject& subject) : subject_(subject) {
  std::map<FamilyKey, int> places;
  for (const MeshShape shape : mesh_shapes(subject)) {
    const auto [place, is_new] = places.try_emplace(family_of(shape), count(families_));
    if (is_new) families_.emplace_back();
    families_[place->second].shapes.push_back(shape);
  }
  for (int index = 0; index < count(families_); ++index) {
    if (const std::optional<int> before = predecessor(families_[index].shapes.front(), places)) {
      families_[*before].successors.push_back(index);
    } else {
      add({{0, &families_[index]}});
    }
  }
}

std::vector<Lead> Agenda::take(int most, double to_beat) {
  std::vector<Lead> taken;
  while (count(taken) < most && has_under(to_beat)) {
    taken.push_back(leads_.extract(leads_.begin()).mapped());
  }
  return taken;
}

std::vector<Lead> Agenda::take_nearest(int most, double to_beat) {
  const auto hopeless = leads_.lower_bound(to_beat);
  size_t nearest = 0;
  for (auto lead = leads_.begin(); lead != hopeless; ++lead) {
    nearest = std::max(nearest, lead->second.to.index());
  }
  std::vector<Lead> taken;
  for (auto lead = leads_.begin(); lead != hopeless && count(taken) < most;) {
    const auto here = lead++;
    if (here->second.to.index() == nearest) taken.push_back(leads_.extract(here).mapped());
  }
  return taken;
}

void Agenda::add(const std::vector<Lead>& leads) {
  for (const Lead& lead : leads) leads_.emplace(lead.bound, lead);
}

std::vector<Lead> Agenda::follow(const Lead& lead, Effort& effort) const {
  if (const MeshLead* mesh = std::get_if<MeshLead>(&lead.to)) return leads_of(*mesh, effort);
  return leads_of(*std::get<const FamilyLead*>(lead.to), effort);
}

std::vector<Lead> Agenda::leads_of(const FamilyLead& family, Effort& effort) const {
  std::vector<MeshLead> meshes;
  for (const MeshShape shape : family.shapes) {
    for (const int64_t degree : shard_degrees(subject_, shape)) {
      effort.spend(kFitWorkPerTensor * subject_.model.tensor_count());
      if (state_may_fit(subject_, {shape, degree})) meshes.push_back({shape, degree});
    }
  }
  const double per_sample = meshes.empty() ? 0 : least_seconds_per_sample(subject_, family, effort);
  const int64_t batch = subject_.job.global_batch;
  std::vector<Lead> leads;
  leads.reserve(family.successors.size() + meshes.size());
  const MeshShape any = family.shapes.front();
  const double even =
      per_sample * static_cast<double>(batch) / static_cast<double>(any.dp * any.pp);
  for (const int successor : family.successors) {
    leads.push_back({even, &families_[successor]});
  }
  for (const MeshLead mesh : meshes) {
    const MeshShape shape = mesh.shape;
    const double work =
        per_sample * static_cast<double>(ceil_div(batch, shape.dp)) / static_cast<double>(shape.pp);
    const double stretch = least_stretch(subject_, shape, subject_.pins.micro_batch.value_or(1));
    leads.push_back({work * stretch, mesh});
  }
  return leads;
}

std::vector<Lead> Agenda::leads_of(MeshLead mesh, Effort& effort) const {
  const std::vector<int64_t> sizes = micro_batch_sizes(subject_, mesh.shape);
  const auto search = open_task(subject_, {mesh.shape, mesh.shard_degree, sizes.back()}, effort);
  std::vector<Lead> leads;
  for (const int64_t size : sizes) {
    const std::optional<double> bound = search->bound(ceil_div(sizes.back(), size));
    if (!bound) break;  // a larger micro-batch would not fit either
    leads.push_back({*bound * least_stretch(subject_, mesh.shape, size),
                     Task{mesh.shape, mesh.shard_degree, size}});
  }
  return leads;
}

std::unique_ptr<SettingSearch> open_task(const Subject& subject, const Task& task, Effort& effort) {
  return std::make_unique<SettingSearch>(
      subject, setting_for(subject, task.shape, task.shard_degree, task.micro_batch), effort);
}

}  // namespace shardplan
