#include "server/group_table.h"

namespace shardplan {
namespace {

// Numbers groups as they are first seen.
class GroupNumbers {
 public:
  explicit GroupNumbers(const DeviceMatrix& matrix) : matrix_(matrix) {}

  // Of the group of `size` devices at every `stride`th of `positions`, from index `first`.
  int number(const Ranks& positions, int64_t first, int64_t stride, int64_t size) {
    Ranks ranks(size);
    for (int64_t i = 0; i < size; ++i) ranks[i] = rank_at(matrix_, positions[first + (i * stride)]);
    return numbers_.try_emplace({size, std::move(ranks)}, count(numbers_)).first->second;
  }

  // Lists the groups in their order, and gives each number's place in that list.
  std::vector<int> list_into(std::vector<Ranks>& groups) const {
    std::vector<int> places(numbers_.size());
    for (const auto& [key, number] : numbers_) {
      places[number] = count(groups);
      groups.push_back(key.second);
    }
    return places;
  }

 private:
  const DeviceMatrix& matrix_;
  std::map<std::pair<int64_t, Ranks>, int> numbers_;
};

// Shard groups are the rows of `positions`, `run` to a row, and mirror groups the columns.
void add_optimizer_groups(const Ranks& positions, int64_t run, GroupNumbers& numbers,
                          std::vector<Membership>& memberships) {
  const int64_t runs = count(positions) / run;
  std::vector<int> mirrors(run);
  for (int64_t column = 0; column < run; ++column) {
    mirrors[column] = numbers.number(positions, column, run, runs);
  }
  for (int64_t row = 0; row < runs; ++row) {
    const int shard = numbers.number(positions, row * run, 1, run);
    for (int64_t column = 0; column < run; ++column) {
      Membership& membership = memberships[positions[(row * run) + column]];
      membership.shard_group = shard;
      membership.mirror_group = mirrors[column];
      membership.place = {.index = column, .size = run};
    }
  }
}

std::vector<Membership> memberships_of(const DeviceMatrix& matrix, const Partition& partition,
                                       GroupNumbers& numbers) {
  constexpr int kUnseen = -1;
  const auto& [axes, shard_size] = partition;
  // Without a device list, ranks are positions, and no group needs a search of the list.
  const DeviceMatrix plain{.axes = matrix.axes};
  std::vector<Membership> memberships(device_count(matrix), {.group = kUnseen});
  for (Rank first = 0; first < count(memberships); ++first) {
    if (memberships[first].group != kUnseen) continue;
    const Ranks positions = group_along(plain, first, axes);
    const int group = numbers.number(positions, 0, 1, count(positions));
    for (const Rank position : positions) memberships[position].group = group;
    if (!shard_size) continue;
    const int64_t run = count(optimizer_groups(positions, first, *shard_size).shard);
    add_optimizer_groups(positions, run, numbers, memberships);
  }
  return memberships;
}

}  // namespace

GroupTable group_table(const DeviceMatrix& matrix, const std::set<Partition>& partitions) {
  GroupTable table;
  GroupNumbers numbers(matrix);
  for (const Partition& partition : partitions) {
    table.memberships[partition] = memberships_of(matrix, partition, numbers);
  }
  const std::vector<int> places = numbers.list_into(table.groups);
  for (auto& [partition, memberships] : table.memberships) {
    for (Membership& membership : memberships) {
      membership.group = places[membership.group];
      membership.shard_group = places[membership.shard_group];
      membership.mirror_group = places[membership.mirror_group];
    }
  }
  return table;
}

}  // namespace shardplan
