#include "clients/cli/rank_report.h"

#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

std::string place_text(const v1::RankView& view) {
  std::vector<std::string> places;
  places.reserve(view.coordinates_size());
  for (int axis = 0; axis < view.coordinates_size(); ++axis) {
    const v1::Axis& along = view.device_matrix().axes(axis);
    places.push_back(
        fmt::format("{}={} of {}", along.name(), view.coordinates(axis), along.size()));
  }
  return listed(places);
}

}  // namespace

std::string rank_report(const v1::RankView& view) {
  Table summary = {{"Plan", view.fingerprint()},
                   {"Rank", fmt::format("{}, at {}", view.rank(), place_text(view))}};
  if (view.has_next_rank()) {
    summary.push_back(
        {"Stages", fmt::format("{}, after rank {} and before rank {}", listed(view.stages()),
                               view.previous_rank(), view.next_rank())});
  }
  for (const v1::Group& group : view.groups()) {
    summary.push_back(
        {fmt::format("Group {}", fmt::join(group.axes(), ".")), bracketed(group.ranks())});
  }
  Table parameters = {{"Parameters", "", "Shape", "Stored", "Shard"}};
  for (const v1::HeldParameters& held : view.parameters()) {
    parameters.push_back(
        {held.tensors(0),
         held.tensors_size() > 1 ? fmt::format("and {} more", held.tensors_size() - 1) : "",
         bracketed(held.shape()), held.layout(), bracketed(held.shard_shape())});
  }
  return table_text(summary, kFlush) + "\n" + table_text(parameters, kFlush);
}

}  // namespace shardplan::cli
