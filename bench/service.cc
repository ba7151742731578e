// What a small call costs beyond gRPC itself, against the real server.
#include <stdexcept>
#include <vector>

#include <grpcpp/grpcpp.h>

#include "bench/report.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "shardplan/v1/service.grpc.pb.h"
#include "tests/server/programs.h"

namespace shardplan::bench {
namespace {

constexpr int kWarmUpCalls = 100;
constexpr int kTimedCalls = 1000;

template <typename Stub, typename Request, typename Response>
double call_seconds(Stub& stub,
                    grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                    const Request& request) {
  return wall_seconds([&] {
    grpc::ClientContext context;
    Response response;
    const grpc::Status status = (stub.*method)(&context, request, &response);
    if (!status.ok()) throw std::runtime_error("a call failed: " + status.error_message());
  });
}

// A rank's data-parallel group, of 128.
v1::GroupsRequest group_request(int rank) {
  v1::GroupsRequest request;
  request.mutable_device_matrix()->set_mesh("pp=16,dp=128,tp=8");
  request.mutable_query()->set_along("dp");
  request.set_rank(rank);
  return request;
}

}  // namespace

void bench_service(Report& report) {
  using Health = grpc::health::v1::Health::Stub;
  const ScratchFolder folder;
  ServerProcess server("unix:" + folder.path("socket"));
  const auto channel = grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials());
  Health health(channel);
  v1::Planner::Stub planner(channel);
  std::vector<double> checks;
  std::vector<double> groups;
  for (int call = 0; call < kWarmUpCalls + kTimedCalls; ++call) {
    const double check = call_seconds(health, &Health::Check, {});
    const double group = call_seconds(planner, &v1::Planner::Stub::Groups, group_request(call));
    if (call < kWarmUpCalls) continue;
    checks.push_back(check);
    groups.push_back(group);
  }
  server.end(SIGTERM);
  Report::heading("One call on a unix socket; medians of interleaved calls");
  Report::figure("health check", median(checks) * 1e3, "ms");
  Report::figure("Groups, for one rank of 16,384", median(groups) * 1e3, "ms");
  report.target("Groups over a health check", median(groups) / median(checks), "x", 1.5);
}

}  // namespace shardplan::bench
