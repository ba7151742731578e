// The service, hosted. This header is free of gRPC, which is slow to compile.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/call_record.h"
#include "server/tls.h"

namespace grpc {
class Channel;
}

namespace shardplan {

// For requests and responses alike. Clients should accept as much.
constexpr int kMaxMessageBytes = 256 << 20;

// Comes with RESOURCE_EXHAUSTED if the queue is full, and gives the milliseconds to wait.
constexpr std::string_view kRetryTrailer = "grpc-retry-pushback-ms";

constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

struct ServerOptions {
  std::vector<std::string> listen;  // HOST:PORT or unix:PATH; with none, in process only
  // For the TCP addresses. With an authority, clients need a certificate that it has signed.
  std::optional<Tls> tls;
  int workers = 0;  // searches at once; 0: one per core
  int queue = 64;   // searches that may wait
  int64_t cache_bytes = int64_t{256} << 20;
  CallObserver on_call;
};

class Server {
 public:
  // Starts serving. Throws BadInput for a malformed address, and another error for one in use.
  explicit Server(const ServerOptions& options);
  // Cancels any calls still in flight.
  ~Server();

  // Where it listens, with the ports that the system chose for port 0.
  const std::vector<std::string>& addresses() const;

  std::shared_ptr<grpc::Channel> in_process_channel() const;

  ServerLoad load() const;

  // Takes no more calls, and waits for those in flight. After `grace` it cancels them.
  void drain(std::chrono::seconds grace);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardplan
