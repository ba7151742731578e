// Why a collective runs, as a sentence in the model's own names.
#pragma once

#include <string>
#include <string_view>

#include "planner/explain/decisions.h"
#include "planner/plan/routing.h"

namespace shardplan {

// For one step of a use's route: "o_proj writes its output as a sum pending over tp
// (dp,_,_/sum=tp), and add needs the total (dp,tp,_)."
std::string forward_cause(const Decisions& decisions, const RoutedUse& use, const Step& step);
std::string backward_cause(const Decisions& decisions, const RoutedUse& use, const Step& step);
std::string regather_cause(const Decisions& decisions, const RoutedUse& use);

// `step` is that of the bucket's first parameter.
std::string bucket_cause(const Decisions& decisions, const Bucket& bucket, const Step& step);

// For the collectives inside an operator, along `axes`.
std::string halo_cause(const Decisions& decisions, OperatorId op, AxisSet axes, Pass pass);
std::string dispatch_cause(const Decisions& decisions, OperatorId op, AxisSet axes, Pass pass,
                           bool returning);
std::string exchange_cause(const Decisions& decisions, OperatorId op, const Exchange& exchange);

std::string result_cause(const Decisions& decisions, TensorId output, const Step& step);
std::string crossing_cause(Pass pass);
std::string tie_cause();

// For a collective of forward that runs again.
std::string recompute_cause(std::string_view forward_cause);

}  // namespace shardplan
