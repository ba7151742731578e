#include "server/orders.h"

#include <algorithm>
#include <utility>

#include <grpcpp/impl/codegen/proto_utils.h>

#include "base/errors.h"
#include "server/calibrating.h"
#include "server/group_queries.h"
#include "server/operator_queries.h"
#include "server/planning.h"
#include "server/rank_views.h"
#include "server/reshard_queries.h"
#include "server/solving.h"
#include "server/verifying.h"

namespace shardplan {
namespace {

// Each report goes to every caller that shares the search, and is for people to read.
constexpr std::chrono::milliseconds kTimeBetweenPlanReports(100);

template <typename Request>
Request request_at(const Desk& desk) {
  grpc::ByteBuffer buffer(desk.request.data(), desk.request.size());
  Request request;
  if (!grpc::SerializationTraits<Request>::Deserialize(&buffer, &request).ok()) {
    refuse("the request is not a {} message", request.GetTypeName());
  }
  return request;
}

// For requests that share their work only with their exact copies. `respond` takes the request and
// a stop token, and returns the response.
template <typename Request, typename Respond>
Order plain_order(const Desk& desk, Scheduler* scheduler, Request request, Respond respond) {
  std::string key = scheduler == nullptr ? "" : digest_of(request.GetTypeName(), desk.request);
  auto work = [request = std::move(request), respond](const std::stop_token& stop,
                                                      const ProgressSink&) {
    return Answer{.response = to_bytes(respond(request, stop))};
  };
  return {scheduler, {std::move(key), size_of(desk.request), std::move(work)}};
}

// The number of threads never changes a plan, though a negative one is refused.
std::string key_for_plan(std::string_view label, v1::PlanRequest& request) {
  const int threads = request.threads();
  request.set_threads(std::min(threads, 0));
  std::string key = digest_of(label, to_bytes(request));
  request.set_threads(threads);
  return key;
}

// Plan, PlanWithProgress and ViewPlan all share this.
Order search_order(const Desk& desk, v1::PlanRequest request) {
  std::string key = key_for_plan("Plan", request);
  auto work = [request = std::move(request)](const std::stop_token& stop,
                                             const ProgressSink& report) {
    std::chrono::steady_clock::time_point next_report;
    return answer_with_views(answer_plan(request, stop, [&](const v1::Progress& progress) {
      const auto now = std::chrono::steady_clock::now();
      if (now < next_report) return;
      next_report = now + kTimeBetweenPlanReports;
      report(to_bytes(progress));
    }));
  };
  return {&desk.planning, {std::move(key), size_of(desk.request), std::move(work)}};
}

// Listening slows a solve, so calls with progress do not share with those without.
Order solve_order(const Desk& desk, bool with_progress) {
  auto work = [request = request_at<v1::SolveRequest>(desk), arrival = desk.arrival, with_progress](
                  const std::stop_token& stop, const ProgressSink& report) mutable {
    std::function<void(v1::Solution)> on_progress;
    if (with_progress) on_progress = [&](const v1::Solution& best) { report(to_bytes(best)); };
    const v1::Solution solution = answer_solve(std::move(request), arrival, stop, on_progress);
    return Answer{.response = to_bytes(solution), .is_repeatable = !solution.out_of_time()};
  };
  return {&desk.planning,
          {digest_of(with_progress ? "SolveWithProgress" : "Solve", desk.request),
           size_of(desk.request), std::move(work)}};
}

}  // namespace

Order order_plan(const Desk& desk) { return search_order(desk, request_at<v1::PlanRequest>(desk)); }

Order order_rank_view(const Desk& desk) {
  auto request = request_at<v1::ViewPlanRequest>(desk);
  Order order = search_order(desk, std::move(*request.mutable_plan()));
  order.reply = [rank = request.rank(), with_programs = request.with_programs()](
                    const Answer& plan) { return plan.views->view(rank, with_programs); };
  return order;
}

Order order_estimate(const Desk& desk) {
  return plain_order(
      desk, &desk.planning, request_at<v1::PlanRequest>(desk),
      [](const auto& request, const auto& stop) { return answer_estimate(request, stop); });
}

// One rank's answer takes less time than handing it to another thread would.
Order order_groups(const Desk& desk) {
  auto groups = request_at<v1::GroupsRequest>(desk);
  Scheduler* scheduler = groups.has_rank() ? nullptr : &desk.queries;
  return plain_order(desk, scheduler, std::move(groups),
                     [](const auto& request, const auto&) { return answer_groups(request); });
}

Order order_batch_groups(const Desk& desk) {
  return plain_order(desk, &desk.queries, request_at<v1::BatchGroupsRequest>(desk),
                     [](const auto& request, const auto&) { return answer_batch_groups(request); });
}

// Listing the strategies is a search.
Order order_operator(const Desk& desk) {
  auto single = request_at<v1::OperatorRequest>(desk);
  Scheduler* scheduler = single.strategy().empty() ? &desk.planning : &desk.queries;
  return plain_order(desk, scheduler, std::move(single), [](const auto& request, const auto& stop) {
    return answer_operator(request, stop);
  });
}

Order order_reshard(const Desk& desk) {
  return plain_order(desk, &desk.queries, request_at<v1::ReshardRequest>(desk),
                     [](const auto& request, const auto&) { return answer_reshard(request); });
}

Order order_verify(const Desk& desk) {
  return plain_order(
      desk, &desk.planning, request_at<v1::VerifyRequest>(desk),
      [](const auto& request, const auto& stop) { return answer_verify(request, stop); });
}

Order order_calibrate(const Desk& desk) {
  return plain_order(desk, &desk.planning, request_at<v1::CalibrateRequest>(desk),
                     [](const auto& request, const auto&) { return answer_calibrate(request); });
}

Order order_solve(const Desk& desk) { return solve_order(desk, /*with_progress=*/false); }

Order order_solve_with_progress(const Desk& desk) {
  return solve_order(desk, /*with_progress=*/true);
}

}  // namespace shardplan
