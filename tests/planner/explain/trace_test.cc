#include "planner/explain/trace.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include "tests/planner/explain/explained_plans.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

struct ReadSlice {
  int64_t begin = 0;  // in nanoseconds
  int64_t end = 0;
  std::string category;
  std::string name;
  std::string parent;  // its category
};

struct ReadTrace {
  std::map<int, std::string> threads;
  std::map<int, std::vector<ReadSlice>> slices;  // by thread
  int64_t most_bytes = 0;
  int overlaps = 0;
};

// As a viewer does: by start, each slice goes inside the last one that is still open.
void nest_slices(ReadTrace& trace, std::vector<ReadSlice>& slices) {
  std::ranges::stable_sort(slices, {}, &ReadSlice::begin);
  std::vector<const ReadSlice*> open;
  for (ReadSlice& slice : slices) {
    while (!open.empty() && open.back()->end <= slice.begin) open.pop_back();
    if (!open.empty()) {
      slice.parent = open.back()->category;
      if (slice.end > open.back()->end) ++trace.overlaps;
    }
    open.push_back(&slice);
  }
}

ReadTrace trace_of(const Explained& explained) {
  const StepTimeline timeline = play_step(explained.decisions, explained.breakdown.ledger);
  const auto document = nlohmann::json::parse(
      trace_json(explained.plan, explained.decisions, explained.breakdown, timeline));
  ReadTrace trace;
  for (const auto& event : document.at("traceEvents")) {
    const std::string phase = event.at("ph");
    const std::string name = event.at("name");
    const int thread = event.at("tid");
    if (phase == "C")
      trace.most_bytes = std::max<int64_t>(trace.most_bytes, event.at("args").at("total"));
    if (phase == "M" && name == "thread_name") trace.threads[thread] = event.at("args").at("name");
    if (phase != "X") continue;
    const int64_t begin = std::llround(1000 * event.at("ts").get<double>());
    trace.slices[thread].push_back(
        {begin, begin + std::llround(1000 * event.at("dur").get<double>()), event.at("cat"), name});
  }
  for (auto& [thread, slices] : trace.slices) nest_slices(trace, slices);
  return trace;
}

// In seconds, by "PARENT/CATEGORY".
std::map<std::string, double> time_by_category(const ReadTrace& trace) {
  std::map<std::string, double> seconds;
  for (const auto& [thread, slices] : trace.slices) {
    for (const ReadSlice& slice : slices) {
      seconds[slice.parent + "/" + slice.category] +=
          1e-9 * static_cast<double>(slice.end - slice.begin);
    }
  }
  return seconds;
}

TEST_CASE("a trace's slices nest, and show the estimate's traffic and recomputation") {
  const Explained explained(classic_plan(llama(), job_on("h100:2x8", 16),
                                         {.tp = 2, .zero = 3, .recompute = Recompute::kFull}));
  const TimeBreakdown& time = explained.plan.estimate.time;
  const ReadTrace trace = trace_of(explained);
  CHECK(trace.overlaps == 0);
  CHECK(trace.most_bytes == explained.plan.estimate.peak_memory_bytes);
  const std::map<std::string, double> seconds = time_by_category(trace);
  CHECK(seconds.at("block/collective") + seconds.at("/collective") ==
        Approx(time.activation_traffic).epsilon(1e-4));
  CHECK(seconds.at("block/recompute") == Approx(time.recompute).epsilon(1e-4));
  CHECK(seconds.at("/turn") + seconds.at("/wait") + seconds.at("/collective") +
            seconds.at("/optimizer") ==
        Approx(explained.plan.estimate.step_seconds).epsilon(1e-4));
  CHECK(seconds.at("block/operator") <= time.compute);
  CHECK(seconds.at("/traffic") >= time.parameter_traffic + time.hidden_traffic);
}

TEST_CASE("a pipeline's trace has two threads for each position, and each level inside the last") {
  const Explained explained(classic_plan(llama({.layers = 8}), job_on("h100:1x8", 8),
                                         {.pp = 4, .virtual_stages = 2, .zero = 1}));
  const ReadTrace trace = trace_of(explained);
  CHECK(trace.overlaps == 0);
  CHECK(trace.threads.size() == 8);
  std::vector<std::string> places;
  for (const auto& [place, seconds] : time_by_category(trace)) places.push_back(place);
  CHECK(places == std::vector<std::string>{"/collective", "/optimizer", "/traffic", "/turn",
                                           "/wait", "block/operator", "turn/block",
                                           "turn/collective"});
}

TEST_CASE("a user's name stays one string of a trace") {
  const std::string name = "a\"},{\\\n\x1b[2J é";
  Graph graph = mlp({8, 16, 32}, 64);
  graph.operators[0].name = name;
  const ReadTrace trace =
      trace_of(Explained(classic_plan(graph, job_on("h100:1x2", 8), {.micro_batch = 4})));
  CHECK(std::ranges::count(trace.slices.begin()->second, name, &ReadSlice::name) >= 2);
}

}  // namespace
}  // namespace shardplan
