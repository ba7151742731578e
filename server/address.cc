#include "server/address.h"

#include <cerrno>
#include <cstdint>
#include <optional>
#include <system_error>

#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

constexpr size_t kLongestSocketPath = sizeof(sockaddr_un::sun_path) - 1;

std::optional<std::string> socket_path(std::string_view address) {
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) return std::string(address.substr(scheme.size()));
  }
  return std::nullopt;
}

bool has_listener(const std::string& path) {
  sockaddr_un target{.sun_family = AF_UNIX};
  path.copy(target.sun_path, kLongestSocketPath);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (probe < 0) return false;
  const bool answered =
      connect(probe, reinterpret_cast<const sockaddr*>(&target), sizeof(target)) == 0 ||
      errno == EAGAIN;
  close(probe);
  return answered;
}

}  // namespace

void check_address(const std::string& address) {
  if (const std::optional<std::string> path = socket_path(address)) {
    // gRPC reads the address as a URI, and would open another path than the one that is locked.
    if (path->find_first_of("%?#") != std::string::npos)
      refuse("{} cannot have %, ? or # in its path", in_quotes(address));
    if (!path->empty() && path->size() <= kLongestSocketPath) return;
    refuse("{} needs a path of 1 to {} bytes", in_quotes(address), kLongestSocketPath);
  }
  const size_t colon = address.rfind(':');
  const int64_t port = parse_integer(address.substr(colon + 1)).value_or(-1);
  if (colon == 0 || colon == std::string::npos || port < 0 || port > UINT16_MAX) {
    refuse("{} is not an address; write HOST:PORT or unix:PATH", in_quotes(address));
  }
}

bool is_unix_socket(const std::string& address) { return socket_path(address).has_value(); }

bool is_local_address(const std::string& address) {
  return is_unix_socket(address) || address.starts_with("127.") ||
         address.starts_with("localhost:") || address.starts_with("[::1]:");
}

std::string with_port(const std::string& address, int port) {
  return is_unix_socket(address) ? address
                                 : address.substr(0, address.rfind(':') + 1) + std::to_string(port);
}

SocketClaim::SocketClaim(const std::string& address) {
  const std::optional<std::string> path = socket_path(address);
  if (!path) return;
  const std::string failure = "cannot listen on " + address;
  // The lock settles a race between two of our servers; the probe finds any other program.
  lock_.reset(std::fopen((*path + ".lock").c_str(), "ae"));
  if (!lock_) throw std::system_error(errno, std::generic_category(), failure);
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 || has_listener(*path)) {
    throw std::system_error(std::make_error_code(std::errc::address_in_use), failure);
  }
}

}  // namespace shardplan
