#include "server/tls.h"

#include <cerrno>
#include <fstream>
#include <memory>
#include <sstream>
#include <system_error>

#include <openssl/pem.h>

#include "base/errors.h"

namespace shardplan {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

std::string pem_text(const std::string& path) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  if (!file) refuse("cannot read {}: {}", path, std::generic_category().message(errno));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

Owned<BIO> reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

Owned<X509> certificate_in(const std::string& text, const std::string& path) {
  Owned<X509> certificate(PEM_read_bio_X509(reader_of(text).get(), nullptr, nullptr, nullptr),
                          X509_free);
  if (!certificate) refuse("{} holds no certificate in PEM", path);
  return certificate;
}

Owned<EVP_PKEY> key_in(const std::string& text, const std::string& path) {
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(reader_of(text).get(), nullptr, no_password, nullptr),
                      EVP_PKEY_free);
  if (!key) refuse("{} holds no private key in PEM, or one with a password", path);
  return key;
}

}  // namespace

std::optional<Tls> read_tls(const TlsFiles& files) {
  if (files.certificate.empty() != files.key.empty())
    refuse("give both --tls-cert and --tls-key, or neither");
  if (files.certificate.empty() && files.authority.empty()) return std::nullopt;
  Tls tls{pem_text(files.certificate), pem_text(files.key), pem_text(files.authority)};
  if (!files.authority.empty()) certificate_in(tls.authority, files.authority);
  if (files.certificate.empty()) return tls;
  const Owned<X509> certificate = certificate_in(tls.certificate, files.certificate);
  if (X509_check_private_key(certificate.get(), key_in(tls.key, files.key).get()) != 1) {
    refuse("{} is not the key of {}", files.key, files.certificate);
  }
  return tls;
}

}  // namespace shardplan
