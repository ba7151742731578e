// shardplan-server: serves until SIGTERM or SIGINT, then drains.
#include <csignal>
#include <cstdlib>
#include <iostream>

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/printable.h"
#include "server/address.h"
#include "server/program/metrics.h"
#include "server/program/settings.h"

namespace shardplan {
namespace {

constexpr int kExitBadUsage = 2;

// Holds one line for each rank of a large job. If standard error stalls, old lines are dropped and
// calls go on.
constexpr size_t kQueuedLogLines = 32'768;

// gRPC takes a plain function for its own messages, which can reach nothing but a global.
LogFormat log_format = LogFormat::kPlain;

template <typename Event>
void log_event(const Event& event) {
  spdlog::info(log_line(log_format, std::chrono::system_clock::now(), event));
}

// Routes gRPC's messages too, so that every line has one format.
class Logging {
 public:
  explicit Logging(LogFormat format) {
    log_format = format;
    spdlog::init_thread_pool(kQueuedLogLines, 1);
    spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("shardplan"));
    spdlog::set_pattern("%v");
    gpr_set_log_function(
        [](gpr_log_func_args* entry) { log_event(std::string("gRPC: ") + entry->message); });
  }
  Logging(const Logging&) = delete;
  ~Logging() { gpr_set_log_function(nullptr); }
};

// Blocked before any thread starts, so that all inherit the mask and only sigwait sees them.
sigset_t block_endings() {
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  sigaddset(&endings, SIGINT);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return endings;
}

// Each rank holds a connection, and the usual soft limit is 1,024.
void allow_many_connections() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// The log's writer waits for as long as standard error is stalled, and the exit waits for it.
void exit_soon_regardless() {
  constexpr unsigned kSecondsToFlush = 3;
  std::signal(SIGALRM, [](int) { std::_Exit(EXIT_SUCCESS); });
  alarm(kSecondsToFlush);
}

void serve(ProgramSettings settings) {
  const sigset_t endings = block_endings();
  allow_many_connections();
  const Logging logging(settings.log_format);
  const CallMetrics metrics;
  settings.server.on_call = [&](const CallRecord& call) {
    log_event(call);
    if (!settings.metrics.empty()) metrics.count(call);
  };

  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  Server server(settings.server);
  std::optional<MetricsPage> page;
  if (!settings.metrics.empty()) {
    log_event("metrics on " +
              page.emplace(settings.metrics, metrics, [&] { return server.load(); }).address());
  }
  if (const std::optional<Tls>& tls = settings.server.tls) {
    log_event(tls->authority.empty() ? "TLS is on, for any client" : "mutual TLS is on");
  }
  for (const std::string& address : server.addresses()) {
    if (!settings.server.tls && !is_local_address(address))
      log_event("warning: anyone who can reach " + address + " may call, as there is no TLS");
    log_event("listening on " + address);
  }

  int received = 0;
  sigwait(&endings, &received);
  log_event("draining");
  server.drain(std::chrono::seconds(settings.drain_seconds));
  exit_soon_regardless();
}

}  // namespace
}  // namespace shardplan

int main(int argc, char** argv) {
  try {
    if (auto settings = shardplan::read_settings(argc, argv, SHARDPLAN_VERSION))
      shardplan::serve(*std::move(settings));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "shardplan-server: " << shardplan::printable(error.what()) << '\n';
    const bool bad_usage = dynamic_cast<const shardplan::BadInput*>(&error) != nullptr;
    return bad_usage ? shardplan::kExitBadUsage : EXIT_FAILURE;
  }
}
