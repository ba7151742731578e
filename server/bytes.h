// Messages as they travel. Copies share their memory, so a thousand callers get one plan's bytes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/slice.h>

namespace shardplan {

// One message, in pieces. Joining two messages of a type merges them.
using Bytes = std::vector<grpc::Slice>;

// Throws BadInput past kMaxMessageBytes.
Bytes to_bytes(const google::protobuf::MessageLite& message);

// Adds `inner` to `outer` as the field with that number. Throws BadInput past kMaxMessageBytes.
void add_field(Bytes& outer, int number, const Bytes& inner);

// One field of a message apart from the others, found without reading into any.
struct SplitMessage {
  Bytes field;    // as a message that has only it
  Bytes content;  // of the field, if it is itself a message
  Bytes rest;
};

// Throws BadInput if the bytes are no message.
SplitMessage split_off_field(const Bytes& message, int number);

// Throws BadInput if the bytes are not one of its type.
void parse_into(google::protobuf::MessageLite& message, const Bytes& bytes);

template <typename Message>
Message parsed(const Bytes& bytes) {
  Message message;
  parse_into(message, bytes);
  return message;
}

size_t size_of(const Bytes& bytes);

// The label, and then the SHA-256 of the bytes.
std::string digest_of(std::string_view label, const Bytes& bytes);

}  // namespace shardplan
