// What the validator's checks share: the plan, what is known of it so far, and the faults found.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "planner/plan/plan.h"

namespace shardplan {

// Where a fault is. It becomes text only if there is one: `block "mlp", operator "up", input 1`.
struct FaultPlace {
  std::string_view noun;
  std::string_view name;
  const Block* block = nullptr;
  std::string_view part;
  int index = -1;  // among such parts, if there are several

  FaultPlace at(std::string_view inner, int which = -1) const {
    return {noun, name, block, inner, which};
  }
};

struct Inspection {
  static constexpr int kMostFaults = 40;

  const Plan& plan;
  std::stop_token stop;
  std::vector<Rule> rules;                     // by operator; from check_graph
  std::vector<const Layout*> origins;          // by tensor: where it starts; from check_coverage
  std::vector<const StoredParameter*> stored;  // by tensor, null unless a parameter; likewise
  std::vector<const Block*> blocks;            // of all stages, in order; likewise
  AxisSet pipeline;                            // its axis, unless pp is 1; from check_devices
  std::vector<std::string> faults;

  const Tensor& tensor(TensorId id) const { return plan.graph.tensors[id]; }

  // Every check asks for the place of each thing that it looks at, so these throw Cancelled.
  FaultPlace tensor_place(TensorId id, const Block* block = nullptr) const;
  FaultPlace operator_place(OperatorId id, const Block* block = nullptr) const;

  // These also take values that name axes which the device matrix lacks.
  std::string text(AxisSet axes) const;
  std::string text(const Layout& layout) const;
  std::string text(const Cuts& cuts) const;

  template <typename... Args>
  void fault(const FaultPlace& place, fmt::format_string<Args...> what, Args&&... args) {
    if (count(faults) < kMostFaults) record(place, fmt::format(what, std::forward<Args>(args)...));
  }
  void record(const FaultPlace& place, std::string_view what);
};

template <typename Container>
bool is_index_into(const Container& container, int64_t index) {
  return index >= 0 && index < std::ssize(container);
}

// The checks come in rounds, and each may rely on all that the rounds before it have found right.

// First, what the plan is for.
void check_graph(Inspection& inspection);
void check_devices(Inspection& inspection);

// Second, that nothing is missing or out of range.
void check_batch(Inspection& inspection);
void check_coverage(Inspection& inspection);

// Third, what the program does.
void check_stages(Inspection& inspection);
void check_instructions(Inspection& inspection);
void check_summed_batches(Inspection& inspection);
void check_routes(Inspection& inspection);

// Last, what follows from the program.
void check_buckets(Inspection& inspection);
void check_groups(Inspection& inspection);
void check_estimate(Inspection& inspection);

}  // namespace shardplan
