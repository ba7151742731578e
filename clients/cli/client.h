// The service's calls, without gRPC's headers.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "clients/cli/commands.h"
#include "grpc/health/v1/health.pb.h"
#include "shardplan/v1/allocate.pb.h"
#include "shardplan/v1/calibrate.pb.h"
#include "shardplan/v1/diff.pb.h"
#include "shardplan/v1/explain.pb.h"
#include "shardplan/v1/export.pb.h"
#include "shardplan/v1/groups.pb.h"
#include "shardplan/v1/operator.pb.h"
#include "shardplan/v1/partition.pb.h"
#include "shardplan/v1/place.pb.h"
#include "shardplan/v1/planning.pb.h"
#include "shardplan/v1/rank_view.pb.h"
#include "shardplan/v1/reprice.pb.h"
#include "shardplan/v1/reshard.pb.h"
#include "shardplan/v1/size.pb.h"
#include "shardplan/v1/solve.pb.h"
#include "shardplan/v1/verify.pb.h"

namespace shardplan::cli {

// Each call throws BadInput or NoSolution as the server says, and another error for anything else.
class Client {
 public:
  // With no address it hosts the service itself, and calls it through gRPC all the same.
  explicit Client(const ConnectionOptions& options);
  ~Client();

  v1::Plan plan(const v1::PlanRequest& request,
                const std::function<void(const v1::Progress&)>& on_progress) const;
  v1::RankView view_plan(const v1::ViewPlanRequest& request) const;
  v1::Plan estimate(const v1::PlanRequest& request) const;
  v1::Explanation explain(const v1::ExplainRequest& request) const;
  v1::DiffResponse diff(const v1::DiffRequest& request) const;
  v1::Plan reprice(const v1::RepriceRequest& request) const;
  v1::SizeResponse size(const v1::SizeRequest& request) const;
  v1::GroupsResponse groups(const v1::GroupsRequest& request) const;
  v1::OperatorResponse split_operator(const v1::OperatorRequest& request) const;
  v1::ReshardResponse reshard(const v1::ReshardRequest& request) const;
  v1::VerifyResponse verify(const v1::VerifyRequest& request) const;
  v1::ExportResponse export_plan(const v1::ExportRequest& request) const;
  v1::CalibrateResponse calibrate(const v1::CalibrateRequest& request) const;
  v1::AllocateResponse allocate(const v1::AllocateRequest& request) const;
  v1::PlaceResponse place(const v1::PlaceRequest& request) const;
  v1::PartitionResponse partition(const v1::PartitionRequest& request) const;
  grpc::health::v1::HealthCheckResponse health() const;
  // Frees the request's problem once it is sent, unless it may have to be sent again.
  v1::Solution solve(v1::SolveRequest request,
                     const std::function<void(const v1::Solution&)>& on_progress) const;

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace shardplan::cli
