#include "server/calls.h"

#include <array>
#include <mutex>
#include <optional>
#include <utility>

#include "server/server.h"

namespace shardplan {
namespace {

constexpr std::string_view kRetryMilliseconds = "1000";

constexpr std::array<std::string_view, 17> kStatusNames = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

grpc::ByteBuffer buffer_of(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }

void record(const Arrival& arrival, const Answer& reply, Origin origin) {
  if (!*arrival.observer) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival.time;
  (*arrival.observer)({.method = arrival.method,
                       .peer = arrival.context->peer(),
                       .status = kStatusNames.at(reply.status.error_code()),
                       .error = reply.status.error_message(),
                       .origin = origin,
                       .seconds = taken.count(),
                       .request_bytes = static_cast<int64_t>(arrival.request_bytes),
                       .response_bytes = static_cast<int64_t>(size_of(reply.response))});
}

// At its deadline a caller just cancels. The server's deadline is a little later: by the way here,
// and by up to 1%, as gRPC rounds a timeout up.
grpc::Status status_of_leaving(const Arrival& arrival) {
  const auto slack =
      std::chrono::milliseconds(50) + ((std::chrono::steady_clock::now() - arrival.time) / 100);
  return std::chrono::system_clock::now() + slack >= arrival.context->deadline()
             ? grpc::Status(grpc::DEADLINE_EXCEEDED, "the deadline passed")
             : grpc::Status(grpc::CANCELLED, "the caller left");
}

// Gives the order, unless that fails or is done on the spot; then it gives the call's reply.
std::optional<Answer> take_or_answer(const TakeOrder& take_order, Order& order) {
  Answer answer = answer_or_failure([&] {
    order = take_order();
    return order.scheduler == nullptr ? order.task.work({}, {}) : Answer();
  });
  if (answer.status.ok() && order.scheduler != nullptr) return std::nullopt;
  return answer;
}

// A call that waits for a scheduler. It owns itself until gRPC is done with it; a worker that is
// still telling it something keeps it a little longer.
template <typename Reactor>
class WaitingCall : public Reactor, public Caller {
 public:
  explicit WaitingCall(const Arrival& arrival) : arrival_(arrival) {}

  static Reactor* start(const std::shared_ptr<WaitingCall>& call, Order order,
                        const std::optional<Answer>& reply) {
    call->self_ = call;
    if (reply) {
      call->end(*reply, Origin::kComputed);
    } else {
      call->scheduler_ = order.scheduler;
      call->key_ = order.task.key;
      call->reply_ = std::move(order.reply);
      order.scheduler->submit(std::move(order.task), call);
    }
    return call.get();
  }

 private:
  virtual void send(const Answer& reply) = 0;

  void on_answer(const Answer& answer, Origin origin) override {
    end(answer.status.ok() ? answer_or_failure([&] { return Answer{.response = reply_(answer)}; })
                           : answer,
        origin);
  }

  void on_queue_full(const std::string& reason) override {
    arrival_.context->AddTrailingMetadata(std::string(kRetryTrailer),
                                          std::string(kRetryMilliseconds));
    end({{grpc::RESOURCE_EXHAUSTED, "the server is busy: " + reason}}, Origin::kNone);
  }

  void OnCancel() override {
    if (scheduler_ != nullptr && scheduler_->leave(key_, *this)) {
      end({status_of_leaving(arrival_)}, Origin::kNone);
    }
  }

  void OnDone() override { self_.reset(); }

  void end(const Answer& reply, Origin origin) {
    record(arrival_, reply, origin);
    send(reply);
  }

  Arrival arrival_;
  Scheduler* scheduler_ = nullptr;
  std::string key_;
  std::function<Bytes(const Answer&)> reply_;
  std::shared_ptr<WaitingCall> self_;
};

class UnaryCall final : public WaitingCall<grpc::ServerUnaryReactor> {
 public:
  UnaryCall(const Arrival& arrival, grpc::ByteBuffer* response)
      : WaitingCall(arrival), response_(response) {}

 private:
  void on_progress(const Bytes& /*progress*/) override {}

  void send(const Answer& reply) override {
    *response_ = buffer_of(reply.response);
    Finish(reply.status);
  }

  grpc::ByteBuffer* response_;
};

// gRPC allows one write at a time. Rather than wait for a slow reader or queue up behind it, this
// keeps only the newest update, and none comes after the last.
class StreamingCall final : public WaitingCall<grpc::ServerWriteReactor<grpc::ByteBuffer>> {
 public:
  StreamingCall(const Arrival& arrival, int progress_field)
      : WaitingCall(arrival), progress_field_(progress_field) {}

 private:
  struct Update {
    Bytes bytes;
    std::optional<grpc::Status> end;
  };

  void on_progress(const Bytes& progress) override {
    Update update;
    add_field(update.bytes, progress_field_, progress);
    post(std::move(update));
  }

  void send(const Answer& reply) override { post({reply.response, reply.status}); }

  void post(Update update) {
    std::unique_lock lock(mutex_);
    if (has_ended_) return;
    has_ended_ = update.end.has_value();
    if (std::exchange(is_writing_, true)) {
      waiting_ = std::move(update);
      return;
    }
    lock.unlock();
    write(update);
  }

  void OnWriteDone(bool /*ok*/) override {
    std::unique_lock lock(mutex_);
    const std::optional<Update> next = std::exchange(waiting_, std::nullopt);
    is_writing_ = next.has_value();
    lock.unlock();
    if (next) write(*next);
  }

  void write(const Update& update) {
    written_ = buffer_of(update.bytes);
    if (!update.end) {
      StartWrite(&written_);
    } else if (update.end->ok()) {
      StartWriteAndFinish(&written_, {}, *update.end);
    } else {
      Finish(*update.end);
    }
  }

  int progress_field_;
  grpc::ByteBuffer written_;
  std::mutex mutex_;  // guards the three below
  bool is_writing_ = false;
  bool has_ended_ = false;
  std::optional<Update> waiting_;
};

}  // namespace

grpc::ServerUnaryReactor* start_unary_call(const Arrival& arrival, const TakeOrder& take_order,
                                           grpc::ByteBuffer* response) {
  Order order;
  const std::optional<Answer> reply = take_or_answer(take_order, order);
  if (!reply)
    return UnaryCall::start(std::make_shared<UnaryCall>(arrival, response), std::move(order),
                            reply);
  record(arrival, *reply, Origin::kComputed);
  *response = buffer_of(reply->response);
  grpc::ServerUnaryReactor* reactor = arrival.context->DefaultReactor();
  reactor->Finish(reply->status);
  return reactor;
}

grpc::ServerWriteReactor<grpc::ByteBuffer>* start_streaming_call(const Arrival& arrival,
                                                                 const TakeOrder& take_order,
                                                                 UpdateFields fields) {
  Order order;
  const std::optional<Answer> failure = take_or_answer(take_order, order);
  order.reply = [reply = std::move(order.reply), fields](const Answer& answer) {
    Bytes update;
    add_field(update, fields.reply, reply(answer));
    return update;
  };
  return StreamingCall::start(std::make_shared<StreamingCall>(arrival, fields.progress),
                              std::move(order), failure);
}

}  // namespace shardplan
