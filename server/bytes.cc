#include "server/bytes.h"

#include <array>
#include <cstdint>
#include <memory>

#include <google/protobuf/io/coded_stream.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/errors.h"
#include "base/text.h"
#include "server/server.h"

namespace shardplan {
namespace {

void check_message_size(size_t size) {
  if (size <= kMaxMessageBytes) return;
  refuse("the answer would take {}, over the limit of {} for a message",
         bytes_text(static_cast<int64_t>(size)), bytes_text(kMaxMessageBytes));
}

}  // namespace

Bytes to_bytes(const google::protobuf::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  check_message_size(size);
  grpc_slice slice = grpc_slice_malloc(size);
  message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(slice));
  return {grpc::Slice(slice, grpc::Slice::STEAL_REF)};
}

void add_field(Bytes& outer, int number, const Bytes& inner) {
  using Stream = google::protobuf::io::CodedOutputStream;
  constexpr int kTypeBits = 3;
  constexpr int kTypeWithLength = 2;
  std::array<uint8_t, 10> head{};  // two varints of 32 bits
  uint8_t* end = Stream::WriteVarint32ToArray((number << kTypeBits) | kTypeWithLength, head.data());
  end = Stream::WriteVarint32ToArray(size_of(inner), end);
  outer.emplace_back(head.data(), end - head.data());
  outer.insert(outer.end(), inner.begin(), inner.end());
  check_message_size(size_of(outer));
}

size_t size_of(const Bytes& bytes) {
  size_t size = 0;
  for (const grpc::Slice& piece : bytes) size += piece.size();
  return size;
}

std::string digest_of(std::string_view label, const Bytes& bytes) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), EVP_sha256()) != 1) throw std::bad_alloc();
  for (const grpc::Slice& piece : bytes) EVP_DigestUpdate(hash.get(), piece.begin(), piece.size());
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(hash.get(), digest.data(), nullptr);
  return std::string(label).append(digest.begin(), digest.end());
}

}  // namespace shardplan
