// Finding the operator or parameter that a user means, and naming it in a pin.
#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "planner/plan/setting.h"
#include "planner/search/pins.h"

namespace shardplan {

// In a plan's graph.
struct Named {
  std::string name;
  TensorId tensor = 0;          // the parameter, or the operator's first output
  OperatorId op = kNoOperator;  // the operator, or the first that reads the parameter
  bool is_parameter = false;
};

// By any name that it has; or by a dotted end of one, or a glob, that fits only it and its repeats.
// Throws BadInput with the nearest names.
Named find_named(const Graph& graph, std::span<const TensorId> stand_ins, const std::string& text,
                 const std::stop_token& stop = {});

// One that fits it and its repeats, and otherwise only tensors of its shape; nothing if none does.
std::optional<std::string> glob_for(const Graph& graph, std::span<const TensorId> stand_ins,
                                    const Named& named);

// As a pin must spell it, where `shard` is more than the axis of that name; nothing if none can.
// The tensor is the setting's.
std::optional<std::string> pin_spelling(const Setting& setting, TensorId tensor,
                                        const Layout& layout);

// The last that fits this tensor or its `writer`, if any does.
const LayoutPin* pin_on(const Graph& graph, TensorId tensor, OperatorId writer, const Pins& pins);

}  // namespace shardplan
