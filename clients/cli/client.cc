#include "clients/cli/client.h"

#include <optional>

#include <grpcpp/grpcpp.h>

#include "base/errors.h"
#include "server/address.h"
#include "server/server.h"
#include "shardplan/v1/service.grpc.pb.h"

namespace shardplan::cli {
namespace {

std::shared_ptr<grpc::Channel> channel_to(const std::string& address) {
  // With gRPC's 20 s to connect, a server that cannot be reached is reported within half a minute.
  constexpr int kLookupMilliseconds = 8000;
  check_address(address);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kLookupMilliseconds);
  // A cluster's http_proxy is for the internet; it cannot reach a sidecar.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

struct Client::Connection {
  std::string address;
  std::optional<Server> own_server;
  std::unique_ptr<v1::Planner::Stub> stub;

  // The one place where statuses become errors again.
  void check(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::OK:
        return;
      case grpc::INVALID_ARGUMENT:
        throw BadInput(status.error_message());
      case grpc::FAILED_PRECONDITION:
        throw NoSolution(status.error_message());
      case grpc::UNAVAILABLE:
        throw std::runtime_error(
            fmt::format("cannot reach the server at {}: {}", address, status.error_message()));
      default:
        throw std::runtime_error(fmt::format(
            "the call to {} failed with gRPC status {}: {}", own_server ? "the planner" : address,
            static_cast<int>(status.error_code()), status.error_message()));
    }
  }

  template <typename Request, typename Response>
  Response call(grpc::Status (v1::Planner::Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                const Request& request) const {
    grpc::ClientContext context;
    Response response;
    check(std::invoke(method, *stub, &context, request, &response));
    return response;
  }
};

Client::Client(const std::string& address) : connection_(std::make_unique<Connection>()) {
  connection_->address = address;
  connection_->stub = v1::Planner::NewStub(
      address.empty()
          ? connection_->own_server.emplace(ServerOptions{.workers = 1}).in_process_channel()
          : channel_to(address));
}

Client::~Client() = default;

v1::Plan Client::plan(const v1::PlanRequest& request,
                      const std::function<void(const v1::Progress&)>& on_progress) const {
  grpc::ClientContext context;
  const auto stream = connection_->stub->PlanWithProgress(&context, request);
  v1::PlanUpdate update;
  std::optional<v1::Plan> plan;
  while (stream->Read(&update)) {
    if (update.has_progress()) on_progress(update.progress());
    if (update.has_plan()) plan = std::move(*update.mutable_plan());
  }
  connection_->check(stream->Finish());
  if (!plan) throw std::runtime_error("the server at " + connection_->address + " sent no plan");
  return std::move(*plan);
}

v1::Plan Client::estimate(const v1::PlanRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Estimate, request);
}

v1::GroupsResponse Client::groups(const v1::GroupsRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Groups, request);
}

v1::OperatorResponse Client::split_operator(const v1::OperatorRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Operator, request);
}

v1::ReshardResponse Client::reshard(const v1::ReshardRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Reshard, request);
}

v1::VerifyResponse Client::verify(const v1::VerifyRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Verify, request);
}

v1::CalibrateResponse Client::calibrate(const v1::CalibrateRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Calibrate, request);
}

v1::Solution Client::solve(v1::SolveRequest request,
                           const std::function<void(const v1::Solution&)>& on_progress) const {
  grpc::ClientContext context;
  const auto stream = connection_->stub->SolveWithProgress(&context, request);
  request.clear_source();
  v1::SolveUpdate update;
  while (stream->Read(&update)) {
    if (update.has_progress()) on_progress(update.progress());
  }
  connection_->check(stream->Finish());
  if (!update.has_solution()) {
    throw std::runtime_error("the server at " + connection_->address + " sent no solution");
  }
  return std::move(*update.mutable_solution());
}

}  // namespace shardplan::cli
