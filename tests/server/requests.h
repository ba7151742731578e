// Requests for tests, written in protobuf's text format.
#pragma once

#include <stdexcept>
#include <string>

#include <google/protobuf/text_format.h>

#include "shardplan/v1/planning.pb.h"
#include "tests/server/programs.h"

namespace shardplan {

template <typename Message>
Message message_from(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::invalid_argument("not a " + message.GetTypeName() + ": " + text);
  }
  return message;
}

// For one of the examples on four devices, with any further fields.
inline v1::PlanRequest request_for(const std::string& example, const std::string& fields = "") {
  auto request = message_from<v1::PlanRequest>("cluster { preset: 'h100:1x4' }");
  request.mutable_model()->mutable_file()->set_name(example);
  request.mutable_model()->mutable_file()->set_content(text_in(example_path(example)));
  request.MergeFrom(message_from<v1::PlanRequest>(fields));
  return request;
}

}  // namespace shardplan
