// What small calls cost beyond gRPC itself, and whether memory stays flat, against the real server.
#include <fstream>
#include <stdexcept>
#include <vector>

#include <grpcpp/grpcpp.h>

#include "bench/report.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "shardplan/v1/service.grpc.pb.h"
#include "tests/server/requests.h"

namespace shardplan::bench {
namespace {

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

using Planner = v1::Planner::Stub;

v1::ViewPlanRequest view_request(const std::string& model, const std::string& job) {
  v1::ViewPlanRequest request;
  *request.mutable_plan_request() = request_for(model, job);
  return request;
}

auto connect_to(const ServerProcess& server) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(server.address(), grpc::InsecureChannelCredentials(), arguments);
}

void bench_small_calls(Report& report) {
  using Health = grpc::health::v1::Health::Stub;
  const ScratchFolder folder;
  const ServerProcess server("unix:" + folder.path("socket"));
  const auto channel = connect_to(server);
  Health health(channel);
  Planner planner(channel);
  v1::ViewPlanRequest small =
      view_request("llama-3-8b.json", "cluster { preset: 'h100:8x8' } job { global_batch: 128 }");
  v1::ViewPlanRequest large = view_request("llama-3.1-405b.json",
                                           "cluster { preset: 'h100:2048x8' } job { global_batch: "
                                           "2048 } model { sequence_length: 8192 }");
  const auto view_seconds = [&](v1::ViewPlanRequest& request, int rank, bool with_programs) {
    request.set_rank(rank);
    request.set_with_programs(with_programs);
    return call_seconds(planner, &Planner::ViewPlan, request);
  };
  std::vector<double> checks;
  std::vector<double> groups;
  std::vector<double> small_views;
  std::vector<double> large_views;
  std::vector<double> programs;
  for (int call = 0; call < kTimedCalls; ++call) {
    programs.push_back(view_seconds(small, call % 64, true));
    call_seconds(health, &Health::Check, {});  // the first call after a large one is slow
    checks.push_back(call_seconds(health, &Health::Check, {}));
    groups.push_back(call_seconds(planner, &Planner::Groups, group_request(call)));
    small_views.push_back(view_seconds(small, call % 64, false));
    large_views.push_back(view_seconds(large, call * 16, false));
  }
  const double check = median(checks);
  Report::heading("One call on a unix socket, in health checks; medians of interleaved calls");
  Report::figure("a health check", check * 1e3, "ms");
  report.target("Groups, for one rank of 16,384", median(groups) / check, "x", 1.5);
  report.target("cached rank view: Llama-3-8B, 64 ranks", median(small_views) / check, "x", 3);
  report.target("cached rank view: Llama-3.1-405B, 16,384 ranks", median(large_views) / check, "x",
                3);
  Report::figure("the first, with its programs", median(programs) / check, "x");
}

double resident_megabytes(const ServerProcess& server) {
  double pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", server.id())) >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

// Of each hundred calls, four search or price afresh, and two fail.
void make_mixed_call(Planner& planner, int call) {
  static const v1::PlanRequest mlp = request_for("mlp.graph.json");
  const int kind = call % 100;
  v1::ViewPlanRequest view;
  v1::PlanRequest& plan = *view.mutable_plan_request() = mlp;
  const int job = kind < 4 ? call : call / 100 * 100;
  plan.mutable_job()->set_memory_limit_bytes((int64_t{1} << 35) + job);
  if (kind < 2 || kind >= 90) {
    call_seconds(planner, &Planner::Plan, plan);
  } else if (kind < 4) {
    call_seconds(planner, &Planner::Estimate, plan);
  } else if (kind < 6) {
    plan.mutable_cluster()->set_preset(fmt::format("none:{}", call));
    grpc::ClientContext context;
    if (kind == 5) context.TryCancel();
    if (planner.PlanWithProgress(&context, plan)->Finish().ok())
      throw std::runtime_error("a bad call passed");
  } else if (kind < 10) {
    call_seconds(planner, &Planner::Reshard,
                 message_from<v1::ReshardRequest>(
                     fmt::format("source {{ device_matrix {{ mesh: 'x=4,y=2' }} shape {{ lengths: "
                                 "[{}, 64] }} layout: 'x,y' }} target {{ layout: 'y,x' }}",
                                 8 * call)));
  } else if (kind < 50) {
    view.set_rank(call % 4);
    call_seconds(planner, &Planner::ViewPlan, view);
  } else {
    call_seconds(planner, &Planner::Groups, group_request(call % 16'384));
  }
}

void bench_steady_memory(Report& report) {
  constexpr int kMixedCalls = 100'000;
  const ScratchFolder folder;
  const ServerProcess server("unix:" + folder.path("socket"), "--cache-size 4MiB");
  Planner planner(connect_to(server));
  Report::heading("The server's resident memory over mixed calls, with a cache of 4 MiB");
  // By then the cache and the log's queue have both been full.
  constexpr int kFillingCalls = 40'000;
  for (int call = 0; call < kFillingCalls; ++call) make_mixed_call(planner, call);
  const double before = resident_megabytes(server);
  for (int call = 0; call < kMixedCalls; ++call) make_mixed_call(planner, kFillingCalls + call);
  const double after = resident_megabytes(server);
  Report::figure("after 40,000 calls", before, "MB");
  Report::figure("after 100,000 more", after, "MB");
  report.target("growth", after / before, "x", 1.05);
}

}  // namespace

void bench_service(Report& report) {
  bench_small_calls(report);
  bench_steady_memory(report);
}

}  // namespace shardplan::bench
