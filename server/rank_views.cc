#include "server/rank_views.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "device_matrix/shards.h"
#include "server/wire.h"

namespace shardplan {
namespace {

DeviceMatrix matrix_of(const v1::Plan& plan) {
  const auto read_axis = [](const v1::Axis& axis) { return Axis{axis.name(), axis.size()}; };
  return {to_vector(plan.device_matrix().axes(), read_axis),
          to_vector(plan.device_matrix().devices())};
}

v1::RankView common_view(const v1::Plan& plan) {
  v1::RankView view;
  view.set_fingerprint(plan.fingerprint());
  *view.mutable_device_matrix() = plan.device_matrix();
  *view.mutable_degrees() = plan.degrees();
  view.set_micro_batches(plan.micro_batches());
  *view.mutable_estimate() = plan.estimate();
  *view.mutable_warnings() = plan.warnings();
  return view;
}

}  // namespace

RankViews::RankViews(const v1::Plan& plan, std::vector<Bytes> programs)
    : matrix_(matrix_of(plan)),
      positions_(plan.degrees().pp(), {common_view(plan)}),
      groups_(to_vector(plan.groups())),
      programs_(std::move(programs)) {
  for (int stage = 0; stage < plan.stages_size(); ++stage) {
    positions_[stage % count(positions_)].view.add_stages(stage);
  }
  add_parameters(plan);
  for (int group = 0; group < count(groups_); ++group) {
    for (const Rank rank : groups_[group].ranks()) memberships_.emplace_back(rank, group);
  }
  std::ranges::sort(memberships_);
}

void RankViews::add_parameters(const v1::Plan& plan) {
  std::unordered_map<std::string_view, const v1::Tensor*> tensors;
  for (const v1::Tensor& tensor : plan.graph().tensors()) {
    if (tensor.kind() == "parameter") tensors.emplace(tensor.name(), &tensor);
  }
  for (auto& [view, layouts] : positions_) {
    std::unordered_set<std::string_view> listed;
    std::map<std::pair<Shape, std::string_view>, v1::HeldParameters*> alike;
    for (const int stage : view.stages()) {
      for (const v1::StoredParameter& parameter : plan.stages(stage).parameters()) {
        if (!listed.insert(parameter.tensor()).second) continue;
        const Shape shape = to_vector(tensors.at(parameter.tensor())->shape());
        v1::HeldParameters*& held = alike[{shape, parameter.stored()}];
        if (held == nullptr) {
          held = view.add_parameters();
          fill(held->mutable_shape(), shape);
          held->set_layout(parameter.stored());
          layouts.push_back(parse_layout(parameter.stored(), matrix_));
        }
        held->add_tensors(parameter.tensor());
      }
    }
  }
}

Bytes RankViews::view(Rank rank, bool with_programs) const {
  const int64_t place = position_of(matrix_, rank);
  const int64_t devices = device_count(matrix_);
  const int64_t stage_devices = devices / count(positions_);
  const Coordinates coordinates = coordinates_at(matrix_, place);
  const Position& position = positions_[place / stage_devices];

  v1::RankView view = position.view;
  view.set_rank(rank);
  fill(view.mutable_coordinates(), coordinates);
  for (const auto& membership :
       std::ranges::equal_range(memberships_, rank, {}, &std::pair<Rank, int>::first)) {
    *view.add_groups() = groups_[membership.second];
  }
  if (positions_.size() > 1) {
    view.set_previous_rank(rank_at(matrix_, (place + devices - stage_devices) % devices));
    view.set_next_rank(rank_at(matrix_, (place + stage_devices) % devices));
  }
  for (int index = 0; index < view.parameters_size(); ++index) {
    v1::HeldParameters& held = *view.mutable_parameters(index);
    fill(held.mutable_shard_shape(),
         shard_shape(to_vector(held.shape()), position.layouts[index], coordinates));
  }

  Bytes bytes = to_bytes(view);
  if (with_programs) {
    for (const int stage : view.stages())
      add_field(bytes, v1::RankView::kProgramsFieldNumber, programs_[stage]);
  }
  return bytes;
}

size_t RankViews::size() const {
  size_t size = sizeof(RankViews) + (memberships_.capacity() * sizeof(memberships_.front()));
  for (const Position& position : positions_) size += position.view.SpaceUsedLong();
  for (const v1::Group& group : groups_) size += group.SpaceUsedLong();
  return size;
}

Answer answer_with_views(v1::Plan plan) {
  const std::vector<Bytes> programs = to_vector(plan.stages(), to_bytes);
  Answer answer{.views = std::make_shared<const RankViews>(plan, programs)};
  plan.clear_stages();
  answer.response = to_bytes(plan);
  for (const Bytes& program : programs)
    add_field(answer.response, v1::Plan::kStagesFieldNumber, program);
  return answer;
}

}  // namespace shardplan
