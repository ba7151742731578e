// How much CPU time a call takes to end once it is cancelled, the freeing of its memory included.
#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <thread>

#include <pthread.h>

#include "base/errors.h"
#include "bench/deep_graph.h"
#include "bench/report.h"
#include "server/planning.h"
#include "server/verifying.h"

namespace shardplan::bench {
namespace {

using Stoppable = std::function<void(const std::stop_token&)>;

constexpr double kMostMilliseconds = 100;

// Of CPU time between the moments tried. Any stretch without a look at the stop token is met with
// all but this much of it to go.
constexpr double kSpacing = 0.04;

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

// Of a call that is cancelled after so many seconds on the CPU; 0 if it is over by then.
double seconds_to_end(const Stoppable& call, double after) {
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  const double due = seconds_on(clock) + after;
  std::stop_source source;
  double cancelled_at = 0;
  std::jthread canceller([&](const std::stop_token& over) {
    while (seconds_on(clock) < due && !over.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    source.request_stop();
    cancelled_at = seconds_on(clock);
  });
  try {
    call(source.get_token());
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): it is what is being timed
  }
  const double end = seconds_on(clock);
  canceller.request_stop();
  canceller.join();
  return std::max(0.0, end - cancelled_at);
}

// Over evenly spaced moments, at most so many.
double worst_milliseconds(const Stoppable& call, int most_moments) {
  const double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  call({});
  const double whole = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
  const int moments = std::min(most_moments, 1 + static_cast<int>(whole / kSpacing));
  double worst = 0;
  for (int moment = 0; moment < moments; ++moment) {
    worst = std::max(worst, seconds_to_end(call, whole * moment / moments));
  }
  return 1000 * worst;
}

v1::PlanRequest one_thread_request(std::string model, const std::string& cluster) {
  v1::PlanRequest request;
  request.mutable_model()->mutable_file()->set_content(std::move(model));
  request.mutable_cluster()->set_preset(cluster);
  request.set_threads(1);
  return request;
}

void bench_real_model(Report& report, const std::string& name, const std::string& cluster,
                      int batch, int sequence) {
  constexpr int kMoments = 100;
  std::ostringstream config;
  config << std::ifstream(SHARDPLAN_EXAMPLES "/" + name + ".json").rdbuf();
  v1::PlanRequest request = one_thread_request(config.str(), cluster);
  request.mutable_model()->set_sequence_length(sequence);
  request.mutable_job()->set_global_batch(batch);
  v1::VerifyRequest verifying;
  *verifying.mutable_plan() = answer_plan(request);

  Report::heading(fmt::format("CPU time after a cancellation, at worst: {} on {}", name, cluster));
  const auto measure = [&](std::string_view what, const Stoppable& call) {
    report.target(what, worst_milliseconds(call, kMoments), "ms", kMostMilliseconds);
  };
  measure("Plan", [&](const std::stop_token& stop) { answer_plan(request, stop); });
  request.mutable_pins()->set_tp(8);
  measure("Estimate", [&](const std::stop_token& stop) { answer_estimate(request, stop); });
  measure("Verify", [&](const std::stop_token& stop) { answer_verify(verifying, stop); });
}

void bench_deep_graph(bool repeat) {
  constexpr int kMoments = 6;
  std::ostringstream graph;
  write_deep_graph(graph, 100'000, repeat);
  const v1::PlanRequest request = one_thread_request(graph.str(), "h100:2x8");
  const Stoppable call = [&](const std::stop_token& stop) { answer_plan(request, stop); };
  Report::figure(repeat ? "repeated blocks" : "nothing to fold", worst_milliseconds(call, kMoments),
                 "ms");
}

}  // namespace

void bench_cancel(Report& report) {
  bench_real_model(report, "llama-3.1-405b", "h100:2048x8", 2048, 8192);
  bench_real_model(report, "deepseek-v3", "h100:256x8", 8192, 4096);
  Report::heading("The same for Plan on 100,000 operators, at six moments");
  bench_deep_graph(true);
  bench_deep_graph(false);
}

}  // namespace shardplan::bench
