// Certificates and keys, for both ends of a connection.
#pragma once

#include <optional>
#include <string>

namespace shardplan {

// Paths of PEM files; each may be empty.
struct TlsFiles {
  std::string certificate;  // one's own, followed by any intermediate ones
  std::string key;
  std::string authority;  // who may sign the other end's certificate
};

// Their contents.
struct Tls {
  std::string certificate;
  std::string key;
  std::string authority;
};

// Nothing if no file is named. Throws BadInput for a file that cannot be read or is not of its
// kind, and for a key that is not the certificate's: gRPC would only fail to connect or to listen.
std::optional<Tls> read_tls(const TlsFiles& files);

}  // namespace shardplan
