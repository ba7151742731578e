// shardplan-server: serves until SIGTERM or SIGINT, then drains.
#include <csignal>
#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/errors.h"
#include "base/printable.h"
#include "server/server.h"

namespace shardplan {
namespace {

constexpr int kExitBadUsage = 2;
constexpr int kMaxWorkers = 1024;
constexpr int kMaxDrainSeconds = 3600;

struct Settings {
  std::string listen = "127.0.0.1:50051";
  int workers = 0;
  int drain_seconds = 25;  // Kubernetes waits 30
};

void serve(const Settings& settings) {
  // Blocked before any thread starts, so that all inherit the mask and only sigwait sees them.
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  sigaddset(&endings, SIGINT);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // If standard error stalls, old lines are dropped and calls go on.
  const auto log = spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("shardplan");
  Server server({.listen = settings.listen,
                 .workers = settings.workers,
                 .log = [log](std::string_view line) { log->info(line); }});
  log->info("listening on {}", printable(server.address()));
  int received = 0;
  sigwait(&endings, &received);
  log->info("draining");
  server.drain(std::chrono::seconds(settings.drain_seconds));
}

int run_server(int argc, char** argv) {
  Settings settings;
  CLI::App app("Serves the gRPC package shardplan.v1, with health checks and reflection.",
               "shardplan-server");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", "shardplan-server " SHARDPLAN_VERSION);
  app.add_option("--listen", settings.listen, "HOST:PORT or unix:PATH; port 0 takes a free one")
      ->type_name("ADDRESS");
  app.add_option("--workers", settings.workers, "Plans made at once; 0 is one per core")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxWorkers).description(""));
  app.add_option("--drain-seconds", settings.drain_seconds, "How long SIGTERM waits for calls")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxDrainSeconds).description(""));
  app.footer(
      "Examples:\n"
      "  shardplan-server --listen 127.0.0.1:50051\n"
      "  shardplan-server --listen unix:/run/shardplan.sock");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    throw BadInput(error.what());
  }
  serve(settings);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace shardplan

int main(int argc, char** argv) {
  try {
    return shardplan::run_server(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "shardplan-server: " << shardplan::printable(error.what()) << '\n';
    const bool bad_usage = dynamic_cast<const shardplan::BadInput*>(&error) != nullptr;
    return bad_usage ? shardplan::kExitBadUsage : EXIT_FAILURE;
  }
}
