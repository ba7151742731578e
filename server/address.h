// Where a server listens: HOST:PORT or unix:PATH.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace shardplan {

// Throws BadInput unless the address has one of the two forms.
void check_address(const std::string& address);

bool is_unix_socket(const std::string& address);

// Whether only this machine can reach it, as far as its spelling tells.
bool is_local_address(const std::string& address);

// A unix socket stays as it is.
std::string with_port(const std::string& address, int port);

// Keeps other servers off a unix socket for as long as it lives. gRPC alone would take over a live
// socket and delete it on exit. A file that a dead server left behind is free.
class SocketClaim {
 public:
  // Throws if the socket is in use. A TCP port needs no claim: binding it fails instead.
  explicit SocketClaim(const std::string& address);

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> lock_{nullptr, std::fclose};
};

}  // namespace shardplan
