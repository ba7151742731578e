#include "server/server.h"

#include <algorithm>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include "server/address.h"
#include "server/service.h"

namespace shardplan {

// In the order in which they start; they end in reverse.
struct Server::Parts {
  std::optional<SocketClaim> claim;
  std::unique_ptr<grpc::Service> service;
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

Server::Server(const ServerOptions& options) : parts_(std::make_unique<Parts>()) {
  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  parts_->service = make_service(options.workers > 0 ? options.workers : cores, options.log);
  parts_->address = options.listen.value_or("");

  grpc::EnableDefaultHealthCheckService(options.listen.has_value());
  grpc::ServerBuilder builder;
  builder.RegisterService(parts_->service.get());
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Otherwise two servers share a port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  if (options.listen) {
    check_address(*options.listen);
    parts_->claim.emplace(*options.listen);
    builder.AddListeningPort(*options.listen, grpc::InsecureServerCredentials(), &port);
  }
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: the address is in use, or not one that this process may take",
        parts_->address));
  }
  if (parts_->address.ends_with(":0") && !parts_->address.starts_with("unix:")) {
    parts_->address.replace(parts_->address.size() - 1, 1, std::to_string(port));
  }
}

Server::~Server() { drain(std::chrono::seconds(0)); }

const std::string& Server::address() const { return parts_->address; }

std::shared_ptr<grpc::Channel> Server::in_process_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return parts_->server->InProcessChannel(arguments);
}

void Server::drain(std::chrono::seconds grace) {
  if (auto* health = parts_->server->GetHealthCheckService()) health->Shutdown();
  parts_->server->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace shardplan
