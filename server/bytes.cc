#include "server/bytes.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/errors.h"
#include "base/text.h"
#include "server/server.h"

namespace shardplan {
namespace {

using WireFormat = google::protobuf::internal::WireFormatLite;

// A message may give a field more than once, and then the copies merge. Encoders give it once.
constexpr int kMostCopiesOfField = 16;

// Adds the bytes [begin, end) of `from` to `to`.
void add_range(const Bytes& from, size_t begin, size_t end, Bytes& to) {
  size_t start = 0;
  for (const grpc::Slice& piece : from) {
    const size_t first = std::max(begin, start);
    const size_t last = std::min(end, start + piece.size());
    if (first < last) to.push_back(piece.sub(first - start, last - start));
    start += piece.size();
  }
}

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
  std::array<uint8_t, 10> head{};  // two varints of 32 bits
  uint8_t* end =
      WireFormat::WriteTagToArray(number, WireFormat::WIRETYPE_LENGTH_DELIMITED, head.data());
  end = Stream::WriteVarint32ToArray(size_of(inner), end);
  outer.emplace_back(head.data(), end - head.data());
  outer.insert(outer.end(), inner.begin(), inner.end());
  check_message_size(size_of(outer));
}

SplitMessage split_off_field(const Bytes& message, int number) {
  grpc::ByteBuffer buffer(message.data(), message.size());
  grpc::ProtoBufferReader reader(&buffer);
  google::protobuf::io::CodedInputStream stream(&reader);
  const size_t size = size_of(message);
  SplitMessage split;
  size_t rest_begin = 0;
  int copies = 0;
  for (size_t begin = 0; begin < size; begin = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    const bool has_length =
        WireFormat::GetTagWireType(tag) == WireFormat::WIRETYPE_LENGTH_DELIMITED;
    int length = 0;
    const bool is_whole = has_length ? stream.ReadVarintSizeAsInt(&length) && stream.Skip(length)
                                     : WireFormat::SkipField(&stream, tag);
    if (!is_whole) refuse("the request is not a protobuf message");
    if (WireFormat::GetTagFieldNumber(tag) != number) continue;
    if (++copies > kMostCopiesOfField) {
      refuse("the request gives field {} more than {} times", number, kMostCopiesOfField);
    }
    const size_t end = stream.CurrentPosition();
    add_range(message, std::exchange(rest_begin, end), begin, split.rest);
    add_range(message, begin, end, split.field);
    add_range(message, end - length, end, split.content);
  }
  add_range(message, rest_begin, size, split.rest);
  return split;
}

void parse_into(google::protobuf::MessageLite& message, const Bytes& bytes) {
  grpc::ByteBuffer buffer(bytes.data(), bytes.size());
  grpc::ProtoBufferReader reader(&buffer);
  if (!message.ParseFromZeroCopyStream(&reader))
    refuse("the request is not a {} message", message.GetTypeName());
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
