// The service, hosted. This header is free of gRPC, which is slow to compile.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace grpc {
class Channel;
}

namespace shardplan {

// For requests and responses alike. Clients should accept as much.
constexpr int kMaxMessageBytes = 256 << 20;

// Takes one printable line for each call, on any thread. It must not block.
using CallLog = std::function<void(std::string_view line)>;

struct ServerOptions {
  std::optional<std::string> listen;  // HOST:PORT or unix:PATH; without it, in process only
  int workers = 0;                    // plans made at once; 0: one per core
  CallLog log;
};

class Server {
 public:
  // Starts serving. Throws BadInput for a malformed address, and another error for one in use.
  explicit Server(const ServerOptions& options);
  // Cancels any calls still in flight.
  ~Server();

  // Where it listens, with the port that the system chose for port 0.
  const std::string& address() const;

  std::shared_ptr<grpc::Channel> in_process_channel() const;

  // Takes no more calls, and waits for those in flight. After `grace` it cancels them.
  void drain(std::chrono::seconds grace);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardplan
