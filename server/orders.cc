#include "server/orders.h"

#include <utility>

#include "base/json.h"
#include "server/allocating.h"
#include "server/calibrating.h"
#include "server/diffing.h"
#include "server/explaining.h"
#include "server/exporting.h"
#include "server/graph_limits.h"
#include "server/group_queries.h"
#include "server/operator_queries.h"
#include "server/partitioning.h"
#include "server/placing.h"
#include "server/planning.h"
#include "server/rank_views.h"
#include "server/repricing.h"
#include "server/reshard_queries.h"
#include "server/sizing.h"
#include "server/solving.h"
#include "server/verifying.h"

namespace shardplan {
namespace {

// Each report goes to every caller that shares the search, and is for people to read.
constexpr std::chrono::milliseconds kTimeBetweenPlanReports(100);

// A request can take a hundred times its size once parsed. One with fewer bytes than the limit on
// values cannot pass that, and is not counted.
template <typename Request>
Request checked(const Bytes& bytes) {
  if (size_of(bytes) > kMaxJsonValues) {
    std::string whole;
    for (const grpc::Slice& piece : bytes) whole.append(piece.begin(), piece.end());
    check_value_count(whole, *Request::descriptor());
  }
  return parsed<Request>(bytes);
}

// A task keeps the bytes only until it has parsed them.
Bytes take(Bytes& bytes) { return std::exchange(bytes, {}); }

// For requests that share their work only with their exact copies. `respond` takes the request and
// a stop token, and returns the response.
template <typename Request, typename Respond>
Order plain_order(Scheduler& scheduler, const Bytes& request, Respond respond) {
  auto work = [bytes = request, respond](const std::stop_token& stop, const ProgressSink&) mutable {
    const auto asked = checked<Request>(take(bytes));
    return Answer{.response = to_bytes(respond(asked, stop))};
  };
  return {&scheduler,
          {digest_of(Request().GetTypeName(), request), size_of(request), std::move(work)}};
}

// The number of threads never changes a plan, though a negative one is refused.
std::string key_for_search(const Bytes& request) {
  const SplitMessage threads = split_off_field(request, v1::PlanRequest::kThreadsFieldNumber);
  return digest_of("Plan",
                   parsed<v1::PlanRequest>(threads.field).threads() < 0 ? request : threads.rest);
}

// Plan, PlanWithProgress and ViewPlan all share this.
Order search_order(Scheduler& scheduler, const Bytes& request) {
  auto work = [bytes = request](const std::stop_token& stop, const ProgressSink& report) mutable {
    std::chrono::steady_clock::time_point next_report;
    const auto report_now_and_then = [&](const v1::Progress& progress) {
      const auto now = std::chrono::steady_clock::now();
      if (now < next_report) return;
      next_report = now + kTimeBetweenPlanReports;
      report(to_bytes(progress));
    };
    const auto asked = checked<v1::PlanRequest>(take(bytes));
    return answer_with_views(answer_plan(asked, stop, report_now_and_then));
  };
  return {&scheduler, {key_for_search(request), size_of(request), std::move(work)}};
}

// Listening slows a solve, so calls with progress do not share with those without.
Order solve_order(const Desk& desk, bool with_progress) {
  auto work = [bytes = desk.request, arrival = desk.arrival, with_progress](
                  const std::stop_token& stop, const ProgressSink& report) mutable {
    std::function<void(v1::Solution)> on_progress;
    if (with_progress) on_progress = [&](const v1::Solution& best) { report(to_bytes(best)); };
    auto asked = parsed<v1::SolveRequest>(take(bytes));  // a problem has more values than a graph
    const v1::Solution solution = answer_solve(std::move(asked), arrival, stop, on_progress);
    return Answer{.response = to_bytes(solution), .is_repeatable = !solution.out_of_time()};
  };
  return {&desk.planning,
          {digest_of(with_progress ? "SolveWithProgress" : "Solve", desk.request),
           size_of(desk.request), std::move(work)}};
}

}  // namespace

Order order_plan(const Desk& desk) { return search_order(desk.planning, desk.request); }

Order order_rank_view(const Desk& desk) {
  const SplitMessage plan =
      split_off_field(desk.request, v1::ViewPlanRequest::kPlanRequestFieldNumber);
  Order order = search_order(desk.planning, plan.content);
  order.reply = [asked = parsed<v1::ViewPlanRequest>(plan.rest)](const Answer& answer) {
    return answer.views->view(asked.rank(), asked.with_programs());
  };
  return order;
}

Order order_estimate(const Desk& desk) {
  return plain_order<v1::PlanRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_estimate(request, stop); });
}

Order order_explain(const Desk& desk) {
  return plain_order<v1::ExplainRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_explain(request, stop); });
}

Order order_diff(const Desk& desk) {
  return plain_order<v1::DiffRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_diff(request, stop); });
}

Order order_reprice(const Desk& desk) {
  return plain_order<v1::RepriceRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_reprice(request, stop); });
}

Order order_size(const Desk& desk) {
  return plain_order<v1::SizeRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_size(request, stop); });
}

// One rank's answer takes less time than handing it to another thread would.
Order order_groups(const Desk& desk) {
  auto groups = checked<v1::GroupsRequest>(desk.request);
  if (groups.has_rank()) {
    return {.task = {.work = [groups = std::move(groups)](const auto&, const auto&) {
              return Answer{.response = to_bytes(answer_groups(groups))};
            }}};
  }
  return plain_order<v1::GroupsRequest>(
      desk.queries, desk.request,
      [](const auto& request, const auto&) { return answer_groups(request); });
}

Order order_batch_groups(const Desk& desk) {
  return plain_order<v1::BatchGroupsRequest>(
      desk.queries, desk.request,
      [](const auto& request, const auto&) { return answer_batch_groups(request); });
}

// Listing the strategies is a search.
Order order_operator(const Desk& desk) {
  const bool is_search = checked<v1::OperatorRequest>(desk.request).strategy().empty();
  return plain_order<v1::OperatorRequest>(
      is_search ? desk.planning : desk.queries, desk.request,
      [](const auto& request, const auto& stop) { return answer_operator(request, stop); });
}

Order order_reshard(const Desk& desk) {
  return plain_order<v1::ReshardRequest>(
      desk.queries, desk.request,
      [](const auto& request, const auto&) { return answer_reshard(request); });
}

Order order_verify(const Desk& desk) {
  return plain_order<v1::VerifyRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_verify(request, stop); });
}

Order order_export(const Desk& desk) {
  return plain_order<v1::ExportRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_export(request, stop); });
}

Order order_calibrate(const Desk& desk) {
  return plain_order<v1::CalibrateRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto&) { return answer_calibrate(request); });
}

Order order_solve(const Desk& desk) { return solve_order(desk, /*with_progress=*/false); }

Order order_solve_with_progress(const Desk& desk) {
  return solve_order(desk, /*with_progress=*/true);
}

Order order_allocate(const Desk& desk) {
  auto work = [bytes = desk.request, arrival = desk.arrival](const std::stop_token& stop,
                                                             const ProgressSink&) mutable {
    const auto response = answer_allocate(checked<v1::AllocateRequest>(take(bytes)), arrival, stop);
    return Answer{.response = to_bytes(response), .is_repeatable = !response.out_of_time()};
  };
  return {&desk.planning,
          {digest_of("Allocate", desk.request), size_of(desk.request), std::move(work)}};
}

Order order_place(const Desk& desk) {
  return plain_order<v1::PlaceRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_place(request, stop); });
}

Order order_partition(const Desk& desk) {
  return plain_order<v1::PartitionRequest>(
      desk.planning, desk.request,
      [](const auto& request, const auto& stop) { return answer_partition(request, stop); });
}

}  // namespace shardplan
