#include "server/service.h"

#include <utility>

#include "server/orders.h"
#include "shardplan/v1/service.grpc.pb.h"

namespace shardplan {
namespace {

using Context = grpc::CallbackServerContext;
using Buffer = grpc::ByteBuffer;
using Unary = grpc::ServerUnaryReactor;
using Stream = grpc::ServerWriteReactor<Buffer>;
using v1::Planner;

template <template <typename> typename First, template <typename> typename... Rest>
struct Stacked {
  using Service = First<typename Stacked<Rest...>::Service>;
};

template <template <typename> typename Last>
struct Stacked<Last> {
  using Service = Last<Planner::Service>;
};

// Every method takes and gives bytes, so that an answer is serialised once however many get it.
using RawService =
    Stacked<Planner::WithRawCallbackMethod_Plan, Planner::WithRawCallbackMethod_PlanWithProgress,
            Planner::WithRawCallbackMethod_ViewPlan, Planner::WithRawCallbackMethod_Estimate,
            Planner::WithRawCallbackMethod_Explain, Planner::WithRawCallbackMethod_Diff,
            Planner::WithRawCallbackMethod_Reprice, Planner::WithRawCallbackMethod_Size,
            Planner::WithRawCallbackMethod_Groups, Planner::WithRawCallbackMethod_BatchGroups,
            Planner::WithRawCallbackMethod_Operator, Planner::WithRawCallbackMethod_Reshard,
            Planner::WithRawCallbackMethod_Verify, Planner::WithRawCallbackMethod_Export,
            Planner::WithRawCallbackMethod_Calibrate, Planner::WithRawCallbackMethod_Solve,
            Planner::WithRawCallbackMethod_SolveWithProgress,
            Planner::WithRawCallbackMethod_Allocate, Planner::WithRawCallbackMethod_Place,
            Planner::WithRawCallbackMethod_Partition>::Service;

// gRPC keeps a request until its call ends, though it never looks at it again. A problem or a graph
// is too large to keep for each of a thousand waiting callers.
Bytes take_bytes(const Buffer* request) {
  Bytes bytes;
  if (request->Dump(&bytes).ok()) const_cast<Buffer*>(request)->Clear();
  return bytes;
}

class PlannerService final : public RawService {
 public:
  PlannerService(Scheduler& planning, Scheduler& queries, CallObserver observer)
      : planning_(planning), queries_(queries), observer_(std::move(observer)) {}

  Unary* Plan(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Plan", order_plan, context, request, response);
  }
  Stream* PlanWithProgress(Context* context, const Buffer* request) override {
    return stream("PlanWithProgress", order_plan, context, request,
                  {v1::PlanUpdate::kProgressFieldNumber, v1::PlanUpdate::kPlanFieldNumber});
  }
  Unary* ViewPlan(Context* context, const Buffer* request, Buffer* response) override {
    return unary("ViewPlan", order_rank_view, context, request, response);
  }
  Unary* Estimate(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Estimate", order_estimate, context, request, response);
  }
  Unary* Explain(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Explain", order_explain, context, request, response);
  }
  Unary* Diff(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Diff", order_diff, context, request, response);
  }
  Unary* Reprice(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Reprice", order_reprice, context, request, response);
  }
  Unary* Size(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Size", order_size, context, request, response);
  }
  Unary* Groups(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Groups", order_groups, context, request, response);
  }
  Unary* BatchGroups(Context* context, const Buffer* request, Buffer* response) override {
    return unary("BatchGroups", order_batch_groups, context, request, response);
  }
  Unary* Operator(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Operator", order_operator, context, request, response);
  }
  Unary* Reshard(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Reshard", order_reshard, context, request, response);
  }
  Unary* Verify(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Verify", order_verify, context, request, response);
  }
  Unary* Export(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Export", order_export, context, request, response);
  }
  Unary* Calibrate(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Calibrate", order_calibrate, context, request, response);
  }
  Unary* Solve(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Solve", order_solve, context, request, response);
  }
  Stream* SolveWithProgress(Context* context, const Buffer* request) override {
    return stream("SolveWithProgress", order_solve_with_progress, context, request,
                  {v1::SolveUpdate::kProgressFieldNumber, v1::SolveUpdate::kSolutionFieldNumber});
  }
  Unary* Allocate(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Allocate", order_allocate, context, request, response);
  }
  Unary* Place(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Place", order_place, context, request, response);
  }
  Unary* Partition(Context* context, const Buffer* request, Buffer* response) override {
    return unary("Partition", order_partition, context, request, response);
  }

 private:
  using OrderFor = Order (*)(const Desk&);

  Unary* unary(std::string_view method, OrderFor order_for, Context* context, const Buffer* request,
               Buffer* response) {
    const Arrival arrival{method, context, &observer_, request->Length()};
    return start_unary_call(
        arrival,
        [&] { return order_for({planning_, queries_, take_bytes(request), arrival.time}); },
        response);
  }

  Stream* stream(std::string_view method, OrderFor order_for, Context* context,
                 const Buffer* request, UpdateFields fields) {
    const Arrival arrival{method, context, &observer_, request->Length()};
    return start_streaming_call(
        arrival,
        [&] { return order_for({planning_, queries_, take_bytes(request), arrival.time}); },
        fields);
  }

  Scheduler& planning_;
  Scheduler& queries_;
  CallObserver observer_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_service(Scheduler& planning, Scheduler& queries,
                                            CallObserver observer) {
  return std::make_unique<PlannerService>(planning, queries, std::move(observer));
}

}  // namespace shardplan
