#include "clients/cli/client.h"

#include <cmath>
#include <optional>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "base/errors.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/address.h"
#include "server/server.h"
#include "shardplan/v1/service.grpc.pb.h"

namespace shardplan::cli {
namespace {

using CallClock = std::chrono::system_clock;  // gRPC's

constexpr std::chrono::milliseconds kPauseWhenAway(100);
constexpr std::chrono::milliseconds kPauseWhenBusy(1000);

void check_seconds(std::optional<double> seconds, std::string_view flag) {
  if (seconds && (std::isnan(*seconds) || *seconds < 0))
    refuse("{} must be 0 or more, not {}", flag, *seconds);
}

CallClock::time_point seconds_from_now(double seconds) {
  constexpr double kLongest = 1e9;  // more could overflow the clock
  const std::chrono::duration<double> span(std::min(seconds, kLongest));
  return CallClock::now() + std::chrono::duration_cast<CallClock::duration>(span);
}

std::shared_ptr<grpc::ChannelCredentials> credentials_for(const ConnectionOptions& options) {
  const std::optional<Tls> tls =
      is_unix_socket(options.address) ? std::nullopt : read_tls(options.tls);
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->authority.empty()) refuse("--tls-cert needs --tls-ca, to know the server by");
  return grpc::SslCredentials({tls->authority, tls->key, tls->certificate});
}

std::shared_ptr<grpc::Channel> channel_to(const ConnectionOptions& options) {
  // With gRPC's 20 s to connect, a server that cannot be reached is reported within half a minute.
  constexpr int kLookupMilliseconds = 8000;
  // By default gRPC backs off to two minutes, and would miss a server that has just come up.
  constexpr int kMostBackoffMilliseconds = 1000;
  check_address(options.address);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kLookupMilliseconds);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kPauseWhenAway.count());
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMostBackoffMilliseconds);
  // A cluster's http_proxy is for the internet; it cannot reach a sidecar.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(options.address, credentials_for(options), arguments);
}

bool is_busy(const grpc::Status& status, const grpc::ClientContext& context) {
  return status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         context.GetServerTrailingMetadata().contains({kRetryTrailer.data(), kRetryTrailer.size()});
}

}  // namespace

struct Client::Connection {
  ConnectionOptions options;
  CallClock::time_point deadline = CallClock::time_point::max();
  std::optional<Server> own_server;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Planner::Stub> stub;

  // The one place where statuses become errors again.
  void check(const grpc::Status& status) const {
    const std::string callee = own_server ? "the planner" : "the server at " + options.address;
    switch (status.error_code()) {
      case grpc::OK:
        return;
      case grpc::INVALID_ARGUMENT:
        throw BadInput(status.error_message());
      case grpc::FAILED_PRECONDITION:
        throw NoSolution(status.error_message());
      case grpc::UNAVAILABLE:
        throw std::runtime_error(
            fmt::format("cannot reach {}: {}", callee, status.error_message()));
      case grpc::DEADLINE_EXCEEDED:
        throw std::runtime_error(fmt::format("{} gave no answer within {} s (--timeout)", callee,
                                             options.timeout_seconds.value_or(0)));
      default:
        throw std::runtime_error(fmt::format("the call to {} failed with gRPC status {}: {}",
                                             callee, static_cast<int>(status.error_code()),
                                             status.error_message()));
    }
  }

  // Tries again while the server is away or busy. It keeps no state, so any call may repeat. Only
  // the pauses count as waiting, so a long search leaves time for a restart.
  void patiently(const std::function<grpc::Status(grpc::ClientContext&)>& attempt) const {
    for (std::chrono::duration<double> waited(0);;) {
      grpc::ClientContext context;
      context.set_deadline(deadline);
      const grpc::Status status = attempt(context);
      const bool is_away = status.error_code() == grpc::UNAVAILABLE;
      if (!(is_away || is_busy(status, context)) ||
          waited.count() >= options.wait_seconds.value_or(0)) {
        check(status);
        return;
      }
      const std::chrono::milliseconds pause = is_away ? kPauseWhenAway : kPauseWhenBusy;
      const CallClock::time_point end_of_pause = CallClock::now() + pause;
      channel->WaitForConnected(end_of_pause);  // gRPC reconnects only while it is polled
      std::this_thread::sleep_until(end_of_pause);
      waited += pause;
    }
  }

  template <typename Request, typename Response>
  Response call(grpc::Status (v1::Planner::Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                const Request& request) const {
    Response response;
    patiently([&](grpc::ClientContext& context) {
      return std::invoke(method, *stub, &context, request, &response);
    });
    return response;
  }

  // Passes on the progress, and returns the last update.
  template <typename Update, typename Open, typename OnProgress>
  Update stream(const Open& open, const OnProgress& on_progress) const {
    Update update;
    patiently([&](grpc::ClientContext& context) {
      const auto updates = open(&context);
      while (updates->Read(&update)) {
        if (update.has_progress()) on_progress(update.progress());
      }
      return updates->Finish();
    });
    if (update.has_progress() || update.update_case() == Update::UPDATE_NOT_SET) {
      throw std::runtime_error("the server at " + options.address + " sent no answer");
    }
    return update;
  }
};

Client::Client(const ConnectionOptions& options) : connection_(std::make_unique<Connection>()) {
  Connection& connection = *connection_;
  connection.options = options;
  check_seconds(options.wait_seconds, "--wait");
  check_seconds(options.timeout_seconds, "--timeout");
  if (options.timeout_seconds) connection.deadline = seconds_from_now(*options.timeout_seconds);
  connection.channel =
      options.address.empty()
          ? connection.own_server.emplace(ServerOptions{.workers = 1, .cache_bytes = 0})
                .in_process_channel()
          : channel_to(options);
  connection.stub = v1::Planner::NewStub(connection.channel);
}

Client::~Client() = default;

v1::Plan Client::plan(const v1::PlanRequest& request,
                      const std::function<void(const v1::Progress&)>& on_progress) const {
  const auto open = [&](grpc::ClientContext* context) {
    return connection_->stub->PlanWithProgress(context, request);
  };
  return std::move(*connection_->stream<v1::PlanUpdate>(open, on_progress).mutable_plan());
}

v1::RankView Client::view_plan(const v1::ViewPlanRequest& request) const {
  return connection_->call(&v1::Planner::Stub::ViewPlan, request);
}

v1::Plan Client::estimate(const v1::PlanRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Estimate, request);
}

v1::Explanation Client::explain(const v1::ExplainRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Explain, request);
}

v1::DiffResponse Client::diff(const v1::DiffRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Diff, request);
}

v1::Plan Client::reprice(const v1::RepriceRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Reprice, request);
}

v1::SizeResponse Client::size(const v1::SizeRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Size, request);
}

v1::GroupsResponse Client::groups(const v1::GroupsRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Groups, request);
}

v1::OperatorResponse Client::split_operator(const v1::OperatorRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Operator, request);
}

v1::ReshardResponse Client::reshard(const v1::ReshardRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Reshard, request);
}

v1::VerifyResponse Client::verify(const v1::VerifyRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Verify, request);
}

v1::ExportResponse Client::export_plan(const v1::ExportRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Export, request);
}

v1::AllocateResponse Client::allocate(const v1::AllocateRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Allocate, request);
}

v1::PlaceResponse Client::place(const v1::PlaceRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Place, request);
}

v1::PartitionResponse Client::partition(const v1::PartitionRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Partition, request);
}

v1::CalibrateResponse Client::calibrate(const v1::CalibrateRequest& request) const {
  return connection_->call(&v1::Planner::Stub::Calibrate, request);
}

grpc::health::v1::HealthCheckResponse Client::health() const {
  grpc::health::v1::Health::Stub probe(connection_->channel);
  grpc::health::v1::HealthCheckResponse response;
  connection_->patiently(
      [&](grpc::ClientContext& context) { return probe.Check(&context, {}, &response); });
  return response;
}

v1::Solution Client::solve(v1::SolveRequest request,
                           const std::function<void(const v1::Solution&)>& on_progress) const {
  const auto open = [&](grpc::ClientContext* context) {
    auto updates = connection_->stub->SolveWithProgress(context, request);
    if (!connection_->options.wait_seconds) request.clear_source();
    return updates;
  };
  return std::move(*connection_->stream<v1::SolveUpdate>(open, on_progress).mutable_solution());
}

}  // namespace shardplan::cli
