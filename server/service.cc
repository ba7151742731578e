#include "server/service.h"

#include <mutex>
#include <optional>
#include <stop_token>

#include "base/errors.h"
#include "base/printable.h"
#include "server/calibrating.h"
#include "server/group_queries.h"
#include "server/operator_queries.h"
#include "server/planning.h"
#include "server/reshard_queries.h"
#include "server/solving.h"
#include "server/verifying.h"
#include "server/worker_pool.h"
#include "shardplan/v1/service.grpc.pb.h"

namespace shardplan {
namespace {

using Context = grpc::CallbackServerContext;

// A status travels percent-encoded in metadata, of which clients accept 8 KiB.
constexpr size_t kLongestStatusMessage = 2000;

grpc::Status failure(grpc::StatusCode code, const std::exception& error) {
  std::string message = error.what();
  if (message.size() > kLongestStatusMessage) {
    message.resize(kLongestStatusMessage);
    message += "...";
  }
  return {code, message};
}

// The one place where the core's errors become statuses.
template <typename Work>
grpc::Status status_of(const Work& work) {
  try {
    work();
    return grpc::Status::OK;
  } catch (const BadInput& error) {
    return failure(grpc::INVALID_ARGUMENT, error);
  } catch (const NoSolution& error) {
    return failure(grpc::FAILED_PRECONDITION, error);
  } catch (const Cancelled& error) {
    return failure(grpc::CANCELLED, error);
  } catch (const std::bad_alloc& error) {
    return failure(grpc::RESOURCE_EXHAUSTED, error);
  } catch (const std::exception& error) {
    return failure(grpc::INTERNAL, error);
  }
}

// A call from its arrival to its line in the log.
class Call {
 public:
  Call(std::string_view method, const CallLog& log) : method_(method), log_(&log) {}

  template <typename Work>
  grpc::Status run(const Work& work) const {
    grpc::Status status = status_of(work);
    if (*log_) {
      const std::chrono::duration<double, std::milli> taken = Clock::now() - start_;
      (*log_)(fmt::format("{} {:.1f} ms {}", method_, taken.count(),
                          status.ok() ? "ok" : "failed: " + printable(status.error_message())));
    }
    return status;
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string_view method_;
  const CallLog* log_;
  Clock::time_point start_ = Clock::now();
};

// A reactor whose work runs on a pool, and is told to stop when the caller leaves. gRPC ends its
// life some time after it finishes, so finishing must be the last that a worker does with it.
template <typename Reactor>
class Pooled : public Reactor {
 public:
  template <typename Work>
  void start(WorkerPool& pool, Call call, Work work) {
    pool.submit([this, call, work] {
      finish(call.run([&] {
        throw_if_stopped(stop_.get_token());
        work(stop_.get_token());
      }));
    });
  }

 private:
  virtual void finish(const grpc::Status& status) { this->Finish(status); }
  void OnCancel() override { stop_.request_stop(); }
  void OnDone() override { delete this; }

  std::stop_source stop_;
};

// gRPC allows one write at a time. Rather than wait for a slow reader or queue up behind it, this
// keeps only the newest report. The last update makes any report that still waits needless.
template <typename Update>
class ProgressStream final : public Pooled<grpc::ServerWriteReactor<Update>> {
 public:
  template <typename Progress>
  void report(Progress progress) {
    Update update;
    *update.mutable_progress() = std::move(progress);
    if (const std::lock_guard lock(mutex_); std::exchange(writing_, true)) {
      waiting_report_ = std::move(update);
      return;
    }
    send_report(std::move(update));
  }

  // Sent when the work ends well.
  Update& last() { return last_; }

 private:
  void finish(const grpc::Status& status) override {
    if (const std::lock_guard lock(mutex_); writing_) {
      waiting_status_ = status;
      return;
    }
    send_last(status);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    const std::optional<grpc::Status> status = waiting_status_;
    std::optional<Update> report = std::exchange(waiting_report_, std::nullopt);
    if (status || !ok) report.reset();
    writing_ = report.has_value();
    lock.unlock();
    if (report) {
      send_report(std::move(*report));
    } else if (status) {
      send_last(*status);
    }
  }

  void send_report(Update update) {
    report_ = std::move(update);
    this->StartWrite(&report_);
  }

  void send_last(const grpc::Status& status) {
    status.ok() ? this->StartWriteAndFinish(&last_, {}, status) : this->Finish(status);
  }

  Update report_;
  Update last_;
  std::mutex mutex_;  // guards the three below
  bool writing_ = false;
  std::optional<Update> waiting_report_;
  std::optional<grpc::Status> waiting_status_;
};

// gRPC keeps a request until its call ends, though it never looks at it again. A problem is too
// large to keep or to copy.
v1::SolveRequest take_request(const v1::SolveRequest* request) {
  return std::move(*const_cast<v1::SolveRequest*>(request));
}

class PlannerService final : public v1::Planner::CallbackService {
 public:
  PlannerService(int workers, CallLog log) : log_(std::move(log)), planning_(workers) {}

  grpc::ServerUnaryReactor* Plan(Context* /*context*/, const v1::PlanRequest* request,
                                 v1::Plan* response) override {
    return on_pool(planning_, "Plan",
                   [=](const std::stop_token& stop) { *response = answer_plan(*request, stop); });
  }

  grpc::ServerWriteReactor<v1::PlanUpdate>* PlanWithProgress(
      Context* /*context*/, const v1::PlanRequest* request) override {
    auto* stream = new ProgressStream<v1::PlanUpdate>;
    stream->start(planning_, {"PlanWithProgress", log_}, [=](const std::stop_token& stop) {
      *stream->last().mutable_plan() = answer_plan(
          *request, stop, [=](const v1::Progress& progress) { stream->report(progress); });
    });
    return stream;
  }

  grpc::ServerUnaryReactor* Estimate(Context* /*context*/, const v1::PlanRequest* request,
                                     v1::Plan* response) override {
    return on_pool(planning_, "Estimate",
                   [=](const std::stop_token&) { *response = answer_estimate(*request); });
  }

  grpc::ServerUnaryReactor* Groups(Context* context, const v1::GroupsRequest* request,
                                   v1::GroupsResponse* response) override {
    const auto work = [=] { *response = answer_groups(*request); };
    if (!request->has_rank()) {
      return on_pool(queries_, "Groups", [=](const std::stop_token&) { work(); });
    }
    // One rank's answer takes less time than handing it to another thread would.
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(Call("Groups", log_).run(work));
    return reactor;
  }

  grpc::ServerUnaryReactor* BatchGroups(Context* /*context*/, const v1::BatchGroupsRequest* request,
                                        v1::BatchGroupsResponse* response) override {
    return on_pool(queries_, "BatchGroups",
                   [=](const std::stop_token&) { *response = answer_batch_groups(*request); });
  }

  grpc::ServerUnaryReactor* Operator(Context* /*context*/, const v1::OperatorRequest* request,
                                     v1::OperatorResponse* response) override {
    // Listing the strategies is a search.
    return on_pool(
        request->strategy().empty() ? planning_ : queries_, "Operator",
        [=](const std::stop_token& stop) { *response = answer_operator(*request, stop); });
  }

  grpc::ServerUnaryReactor* Reshard(Context* /*context*/, const v1::ReshardRequest* request,
                                    v1::ReshardResponse* response) override {
    return on_pool(queries_, "Reshard",
                   [=](const std::stop_token&) { *response = answer_reshard(*request); });
  }

  grpc::ServerUnaryReactor* Verify(Context* /*context*/, const v1::VerifyRequest* request,
                                   v1::VerifyResponse* response) override {
    return on_pool(planning_, "Verify",
                   [=](const std::stop_token& stop) { *response = answer_verify(*request, stop); });
  }

  grpc::ServerUnaryReactor* Calibrate(Context* /*context*/, const v1::CalibrateRequest* request,
                                      v1::CalibrateResponse* response) override {
    return on_pool(planning_, "Calibrate",
                   [=](const std::stop_token&) { *response = answer_calibrate(*request); });
  }

  grpc::ServerUnaryReactor* Solve(Context* /*context*/, const v1::SolveRequest* request,
                                  v1::Solution* response) override {
    const auto arrival = std::chrono::steady_clock::now();
    return on_pool(planning_, "Solve", [=](const std::stop_token& stop) {
      *response = answer_solve(take_request(request), arrival, stop);
    });
  }

  grpc::ServerWriteReactor<v1::SolveUpdate>* SolveWithProgress(
      Context* /*context*/, const v1::SolveRequest* request) override {
    const auto arrival = std::chrono::steady_clock::now();
    auto* stream = new ProgressStream<v1::SolveUpdate>;
    stream->start(planning_, {"SolveWithProgress", log_}, [=](const std::stop_token& stop) {
      *stream->last().mutable_solution() =
          answer_solve(take_request(request), arrival, stop,
                       [=](v1::Solution best) { stream->report(std::move(best)); });
    });
    return stream;
  }

 private:
  template <typename Work>
  grpc::ServerUnaryReactor* on_pool(WorkerPool& pool, std::string_view method, Work work) {
    auto* reactor = new Pooled<grpc::ServerUnaryReactor>;
    reactor->start(pool, {method, log_}, std::move(work));
    return reactor;
  }

  CallLog log_;
  WorkerPool planning_;
  WorkerPool queries_{1};  // of their own, so that they never wait behind a search
};

}  // namespace

std::unique_ptr<grpc::Service> make_service(int workers, CallLog log) {
  return std::make_unique<PlannerService>(workers, std::move(log));
}

}  // namespace shardplan
