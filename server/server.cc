#include "server/server.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include "base/cores.h"
#include "base/errors.h"
#include "server/address.h"
#include "server/service.h"

namespace shardplan {
namespace {

// Every rank of a large job may ask its own question at the same moment. With a second worker, one
// large question holds up no others.
constexpr SchedulerLimits kQueryLimits{.workers = 2, .waiting_tasks = 32'768};

SchedulerLimits planning_limits(const ServerOptions& options) {
  return {.workers = options.workers > 0 ? options.workers : available_cores(),
          .waiting_tasks = options.queue,
          .cache_bytes = static_cast<size_t>(options.cache_bytes)};
}

void check_listening(const ServerOptions& options) {
  std::ranges::for_each(options.listen, check_address);
  if (!options.tls) return;
  if (options.tls->certificate.empty()) refuse("--tls-client-ca needs --tls-cert and --tls-key");
  if (std::ranges::all_of(options.listen, is_unix_socket)) {
    refuse("TLS is for TCP, and --listen has no HOST:PORT");
  }
}

// A unix socket is guarded by its folder's permissions.
std::shared_ptr<grpc::ServerCredentials> credentials_for(const std::string& address,
                                                         const std::optional<Tls>& tls) {
  if (!tls || is_unix_socket(address)) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->authority.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

// In the order in which they start; they end in reverse.
struct Server::Parts {
  explicit Parts(const ServerOptions& options)
      : addresses(options.listen),
        claims(addresses.begin(), addresses.end()),
        planning(planning_limits(options)),
        service(make_service(planning, queries, options.on_call)) {}

  std::vector<std::string> addresses;
  std::vector<SocketClaim> claims;
  Scheduler planning;
  Scheduler queries{kQueryLimits};
  std::unique_ptr<grpc::Service> service;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(const ServerOptions& options) {
  check_listening(options);
  parts_ = std::make_unique<Parts>(options);
  std::vector<std::string>& addresses = parts_->addresses;

  grpc::EnableDefaultHealthCheckService(!addresses.empty());
  grpc::ServerBuilder builder;
  builder.RegisterService(parts_->service.get());
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Otherwise two servers share a port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  std::vector<int> ports(addresses.size());
  for (size_t index = 0; index < addresses.size(); ++index) {
    builder.AddListeningPort(addresses[index], credentials_for(addresses[index], options.tls),
                             &ports[index]);
  }
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: the address is in use, or not one that this process may take",
        fmt::join(addresses, " or ")));
  }
  for (size_t index = 0; index < addresses.size(); ++index) {
    addresses[index] = with_port(addresses[index], ports[index]);
  }
  if (auto* health = parts_->server->GetHealthCheckService())
    health->SetServingStatus("shardplan.v1.Planner", true);
}

Server::~Server() { drain(std::chrono::seconds(0)); }

const std::vector<std::string>& Server::addresses() const { return parts_->addresses; }

std::shared_ptr<grpc::Channel> Server::in_process_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return parts_->server->InProcessChannel(arguments);
}

ServerLoad Server::load() const { return parts_->planning.load(); }

void Server::drain(std::chrono::seconds grace) {
  if (auto* health = parts_->server->GetHealthCheckService()) health->Shutdown();
  parts_->server->Shutdown(std::chrono::system_clock::now() + grace);
}

}  // namespace shardplan
