// Calling a server as a client would.
#pragma once

#include <chrono>
#include <stdexcept>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "server/server.h"
#include "server/wire.h"
#include "shardplan/v1/service.grpc.pb.h"
#include "tests/server/requests.h"

namespace shardplan {

using Stub = v1::Planner::Stub;

inline auto channel_at(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // a connection of its own
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

inline std::string free_address(bool unix_socket, const ScratchFolder& folder) {
  return unix_socket ? "unix:" + folder.path("socket") : "127.0.0.1:0";
}

template <typename Service, typename Request, typename Response>
std::pair<grpc::Status, Response> call(Service& stub,
                                       grpc::Status (Service::*method)(grpc::ClientContext*,
                                                                       const Request&, Response*),
                                       const Request& request) {
  grpc::ClientContext context;
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  return {status, response};
}

inline bool answers_groups(Stub& stub) {
  const auto request = message_from<v1::GroupsRequest>(
      "device_matrix { sizes: [2, 4] } query { along: '0' } rank: 5");
  return to_vector(call(stub, &Stub::Groups, request).second.ranks()) == std::vector{1, 5};
}

inline auto channel_to(const Server& server) { return channel_at(server.addresses().front()); }

// Gives up after long enough that only a fault gets there.
template <typename Condition>
void wait_until(const Condition& holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > end) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

// A solve that keeps one worker busy until it is released.
class Blocker {
 public:
  Blocker(Stub& stub, const Server& server)
      : stream_(stub.SolveWithProgress(&context_,
                                       endless_request("time_limit_seconds: 600 threads: 1"))) {
    wait_until([&] { return server.load().running_tasks == 1; });
  }
  Blocker(const Blocker&) = delete;
  ~Blocker() { release(); }

  void release() { context_.TryCancel(); }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::SolveUpdate>> stream_;
};

}  // namespace shardplan
