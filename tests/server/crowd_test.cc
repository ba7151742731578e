// Many callers at once: sharing, the queue, the cache, and callers that leave.
#include <ctime>
#include <deque>
#include <future>

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/planning.h"
#include "tests/server/calling.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

// A Plan call that goes on while the test does.
struct PendingPlan {
  PendingPlan(Stub& stub, v1::PlanRequest asked) : request(std::move(asked)) {
    stub.async()->Plan(&context, &request, &plan,
                       [promise = ended](const grpc::Status& end) { promise->set_value(end); });
  }
  PendingPlan(const PendingPlan&) = delete;
  ~PendingPlan() {
    context.TryCancel();
    status.wait();
  }

  v1::PlanRequest request;
  grpc::ClientContext context;
  v1::Plan plan;
  std::shared_ptr<std::promise<grpc::Status>> ended =
      std::make_shared<std::promise<grpc::Status>>();
  std::shared_future<grpc::Status> status = ended->get_future();
};

// Each number gives another request.
v1::PlanRequest numbered_request(int number) {
  return request_for("mlp.graph.json",
                     fmt::format("job {{ memory_limit_bytes: {} }}", (int64_t{1} << 35) + number));
}

TEST_CASE("1,000 identical requests at once get one search and one answer") {
  constexpr int kCallers = 1000;
  constexpr int kConnections = 100;
  const Server server({.listen = {"127.0.0.1:0"}, .workers = 1, .queue = 1, .cache_bytes = 0});
  std::deque<Stub> stubs;
  for (int index = 0; index < kConnections; ++index) stubs.emplace_back(channel_to(server));
  Blocker blocker(stubs.front(), server);

  v1::PlanRequest request = request_for("mlp.graph.json");
  const std::string expected = answer_plan(request).SerializeAsString();
  std::deque<PendingPlan> calls;
  for (int caller = 0; caller < kCallers; ++caller) {
    request.set_threads(caller % 3);
    calls.emplace_back(stubs[caller % kConnections], request);
  }
  wait_until([&] { return server.load().waiting_calls == 1 + kCallers; });
  blocker.release();
  for (const PendingPlan& pending : calls) {
    REQUIRE(pending.status.get().ok());
    REQUIRE(pending.plan.SerializeAsString() == expected);
  }
  CHECK(server.load().started_tasks == 2);  // with the blocker
}

TEST_CASE("the caller that started a search may leave without failing the rest") {
  const Server server({.listen = {"127.0.0.1:0"}, .workers = 1});
  Stub stub(channel_to(server));
  Blocker blocker(stub, server);
  PendingPlan first(stub, numbered_request(0));
  wait_until([&] { return server.load().waiting_calls == 2; });
  const PendingPlan second(stub, numbered_request(0));
  wait_until([&] { return server.load().waiting_calls == 3; });
  first.context.TryCancel();
  wait_until([&] { return server.load().waiting_calls == 2; });
  blocker.release();
  CHECK(first.status.get().error_code() == grpc::CANCELLED);
  CHECK(second.status.get().ok());
}

TEST_CASE(
    "a running search goes on until its last caller leaves, and tells latecomers its progress") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  std::array<grpc::ClientContext, 2> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::SolveUpdate>>> streams;
  for (grpc::ClientContext& context : contexts) {
    streams.push_back(
        stub.SolveWithProgress(&context, endless_request("time_limit_seconds: 600 threads: 1")));
    v1::SolveUpdate update;
    REQUIRE(streams.back()->Read(&update));
  }
  contexts[0].TryCancel();
  wait_until([&] { return server.load().waiting_calls == 1; });
  CHECK(server.load().running_tasks == 1);
  contexts[1].TryCancel();
  wait_until([&] { return server.load().running_tasks == 0; });
  CHECK(server.load().started_tasks == 1);
}

TEST_CASE("a full queue refuses new searches, and nothing else") {
  const Server server({.listen = {"127.0.0.1:0"}, .workers = 1, .queue = 2});
  const auto channel = channel_to(server);
  Stub stub(channel);
  REQUIRE(call(stub, &Stub::Plan, numbered_request(9)).first.ok());
  Blocker blocker(stub, server);
  PendingPlan leaving(stub, numbered_request(0));
  const PendingPlan staying(stub, numbered_request(1));
  wait_until([&] { return server.load().waiting_tasks == 2; });

  const PendingPlan refused(stub, numbered_request(2));
  CHECK(refused.status.get().error_code() == grpc::RESOURCE_EXHAUSTED);
  CHECK_THAT(refused.status.get().error_message(), mentions("limit of 2"));
  CHECK(refused.context.GetServerTrailingMetadata().contains("grpc-retry-pushback-ms"));

  namespace health = grpc::health::v1;
  health::Health::Stub probe(channel);
  CHECK(call(probe, &health::Health::Stub::Check, {}).second.status() ==
        health::HealthCheckResponse::SERVING);
  CHECK(answers_groups(stub));
  const auto batch = message_from<v1::BatchGroupsRequest>(
      "device_matrix { sizes: [2, 4] } queries { along: '0' }");
  CHECK(call(stub, &Stub::BatchGroups, batch).first.ok());
  CHECK(call(stub, &Stub::Plan, numbered_request(9)).first.ok());  // from the cache
  const PendingPlan joining(stub, numbered_request(1));

  leaving.context.TryCancel();
  wait_until([&] { return server.load().waiting_tasks == 1; });
  const PendingPlan admitted(stub, numbered_request(2));
  wait_until([&] { return server.load().waiting_tasks == 2; });
  blocker.release();
  for (const PendingPlan* pending : {&staying, &joining, &admitted})
    CHECK(pending->status.get().ok());
  CHECK(server.load().started_tasks == 4);  // none for the one that left
}

TEST_CASE("a deadline stops the work") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  REQUIRE(answers_groups(stub));
  const v1::SolveRequest request = endless_request("time_limit_seconds: 600 threads: 1");
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
  v1::Solution solution;
  CHECK(stub.Solve(&context, request, &solution).error_code() == grpc::DEADLINE_EXCEEDED);
  REQUIRE(server.load().started_tasks == 1);
  wait_until([&] { return server.load().running_tasks == 0; });
}

#if defined(__has_feature)
constexpr bool kIsInstrumented = __has_feature(address_sanitizer);
#else
constexpr bool kIsInstrumented = false;
#endif

double cpu_seconds_so_far() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// In CPU time, which a busy machine does not stretch. Instrumented builds are up to 20 times
// slower.
TEST_CASE("a cancelled search frees its core within 100 ms of work") {
  const double slowdown = kIsInstrumented ? 20 : 1;
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  const v1::PlanRequest request =
      request_for("llama-3.1-405b.json",
                  "cluster { preset: 'h100:2048x8' } job { global_batch: 2048 } model { "
                  "sequence_length: 8192 } threads: 1");
  for (const double head_start : {0.0, 0.03, 0.1, 0.3}) {
    CAPTURE(head_start);
    PendingPlan pending(stub, request);
    wait_until([&] { return server.load().running_tasks == 1; });
    const double start = cpu_seconds_so_far();
    wait_until([&] { return cpu_seconds_so_far() >= start + head_start; });
    pending.context.TryCancel();
    const double cancelled = cpu_seconds_so_far();
    wait_until([&] { return server.load().running_tasks == 0; });
    CHECK(cpu_seconds_so_far() - cancelled < 0.1 * slowdown);
    REQUIRE(server.load().cached_answers == 0);
  }
}

TEST_CASE("the cache keeps the answers used last, within its bytes") {
  const auto bytes_of_one = [] {
    const Server server({.listen = {"127.0.0.1:0"}});
    Stub stub(channel_to(server));
    const auto size =
        static_cast<int64_t>(call(stub, &Stub::Plan, numbered_request(0)).second.ByteSizeLong());
    REQUIRE(server.load().cached_bytes > size);
    return server.load().cached_bytes;
  };
  const int64_t capacity = bytes_of_one() * 5 / 2;
  const Server server({.listen = {"127.0.0.1:0"}, .cache_bytes = capacity});
  Stub stub(channel_to(server));
  const auto is_searched = [&](int number) {
    const int64_t before = server.load().started_tasks;
    REQUIRE(call(stub, &Stub::Plan, numbered_request(number)).first.ok());
    REQUIRE(server.load().cached_bytes <= capacity);
    return server.load().started_tasks > before;
  };
  std::vector<bool> searched;
  for (const int number : {0, 1, 0, 2, 0, 1}) searched.push_back(is_searched(number));
  CHECK(searched == std::vector{true, true, false, true, false, true});

  REQUIRE(
      call(stub, &Stub::Estimate, request_for("gpt2.json", "job { global_batch: 16 }")).first.ok());
  CHECK_FALSE(is_searched(0));  // an answer too large to keep drove nothing out
}

TEST_CASE("a refusal is remembered, and an answer that the clock cut short is not") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  for (int round = 0; round < 2; ++round) {
    CHECK(call(stub, &Stub::Plan,
               request_for("mlp.graph.json", "job { memory_limit_bytes: 1000000 }"))
              .first.error_code() == grpc::FAILED_PRECONDITION);
    CHECK(call(stub, &Stub::Solve, endless_request("time_limit_seconds: 0")).second.out_of_time());
  }
  CHECK(server.load().started_tasks == 3);
}

}  // namespace
}  // namespace shardplan
