#include "tests/device_matrix/replay.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "base/hash.h"
#include "tests/device_matrix/ownership.h"

namespace shardplan {
namespace {

using Values = std::map<int64_t, uint64_t>;  // by element
using Shards = std::vector<Indices>;         // by device

void insist(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

Indices pooled(const Shards& shards) {
  Indices all;
  for (const Indices& shard : shards) all.insert(all.end(), shard.begin(), shard.end());
  std::ranges::sort(all);
  return all;
}

bool all_are(const Shards& shards, const Indices& shard) {
  return std::ranges::count(shards, shard) == count(shards);
}

// Whether one collective of this kind can leave a group that has `before` with `after`.
bool kind_allows(StepKind kind, const Shards& before, const Shards& after) {
  switch (kind) {
    case StepKind::kSlice:
    case StepKind::kReduceScatter:
      return all_are(before, pooled(after));
    case StepKind::kMask:
    case StepKind::kAllReduce:
      return all_are(before, before[0]) && after == before;
    case StepKind::kAllGather:
      return all_are(after, pooled(before));
    case StepKind::kAllToAll:
      return pooled(before) == pooled(after);
    case StepKind::kPermute:
      return std::ranges::is_permutation(before, after);
  }
  return false;
}

bool adds_up(StepKind kind) {
  return kind == StepKind::kAllReduce || kind == StepKind::kReduceScatter;
}

class Devices {
 public:
  Devices(const DeviceMatrix& matrix, const Shape& shape, const Layout& layout)
      : matrix_(matrix), shape_(shape), coordinates_(every_device(matrix)) {
    for (const Coordinates& device : coordinates_) {
      uint64_t term = 1;
      for (const AxisId axis : layout.pending) term = mix(term, device[axis]);
      Values& values = held_.emplace_back();
      for (const int64_t id : owned_elements(shape, layout, device)) values[id] = mix(term, id);
    }
  }

  void run(const Step& step) {
    for (const Indices& group : positions_by_group(matrix_, step.axes)) run_in(group, step);
  }

  Values tensor(AxisSet pending) const {
    Values whole;
    for (const Indices& group : positions_by_group(matrix_, pending)) {
      for (const auto& [id, value] : combined(group, true)) {
        insist(whole.emplace(id, value).first->second == value, "replicas differ");
      }
    }
    return whole;
  }

  int64_t largest_shard() const { return count(std::ranges::max(held_, {}, count<Values>)); }

 private:
  Values combined(const Indices& group, bool sum) const {
    Values all;
    for (const int64_t device : group) {
      for (const auto& [id, value] : held_[device]) {
        const auto [entry, is_new] = all.emplace(id, value);
        if (sum && !is_new) entry->second += value;
        insist(sum || entry->second == value, "parts of a sum are taken for copies");
      }
    }
    return all;
  }

  void run_in(const Indices& group, const Step& step) {
    Shards before;
    Shards after;
    for (const int64_t device : group) {
      before.push_back(owned_elements(shape_, step.from, coordinates_[device]));
      after.push_back(owned_elements(shape_, step.to, coordinates_[device]));
    }
    insist(kind_allows(step.kind, before, after), "a step does what its kind cannot");
    const Values available = combined(group, adds_up(step.kind));
    for (int member = 0; member < count(group); ++member) {
      const bool zeroed = step.kind == StepKind::kMask && member > 0;
      Values& values = held_[group[member]];
      values.clear();
      for (const int64_t id : after[member]) values[id] = zeroed ? 0 : available.at(id);
    }
  }

  const DeviceMatrix& matrix_;
  const Shape& shape_;
  std::vector<Coordinates> coordinates_;
  std::vector<Values> held_;
};

}  // namespace

int64_t replay(const DeviceMatrix& matrix, const Shape& shape, const Layout& from, const Layout& to,
               std::span<const Step> steps) {
  Devices devices(matrix, shape, from);
  const Values original = devices.tensor(from.pending);
  int64_t peak = devices.largest_shard();
  const Layout* layout = &from;
  for (const Step& step : steps) {
    insist(step.from == *layout, "a step does not begin where the last ended");
    check_layout(step.to, shape, matrix);
    devices.run(step);
    insist(devices.tensor(step.to.pending) == original, "a step changes the tensor");
    peak = std::max(peak, devices.largest_shard());
    layout = &step.to;
  }
  insist(*layout == to, "the steps end elsewhere");
  return peak;
}

}  // namespace shardplan
