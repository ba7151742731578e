// Calls as gRPC's callback API holds them, from their arrival to their record.
#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/scheduler.h"

namespace shardplan {

struct Arrival {
  std::string_view method;
  grpc::CallbackServerContext* context = nullptr;
  const CallObserver* observer = nullptr;
  size_t request_bytes = 0;
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

// What a call needs done. Without a scheduler the work is done on the spot, so it must be brief.
struct Order {
  Scheduler* scheduler = nullptr;
  Task task;
  // This caller's part of an answer that succeeded. It may throw.
  std::function<Bytes(const Answer&)> reply = [](const Answer& answer) { return answer.response; };
};

// Reads a request. It may throw.
using TakeOrder = std::function<Order()>;

grpc::ServerUnaryReactor* start_unary_call(const Arrival& arrival, const TakeOrder& take_order,
                                           grpc::ByteBuffer* response);

// An update holds either progress or the reply, in the fields with these numbers.
struct UpdateFields {
  int progress = 0;
  int reply = 0;
};

grpc::ServerWriteReactor<grpc::ByteBuffer>* start_streaming_call(const Arrival& arrival,
                                                                 const TakeOrder& take_order,
                                                                 UpdateFields fields);

}  // namespace shardplan
