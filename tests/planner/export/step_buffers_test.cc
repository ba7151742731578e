#include "planner/export/step_buffers.h"

#include <algorithm>
#include <set>

#include "planner/cost/schedule.h"
#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

int64_t variable_bytes(const BufferProblem& step) {
  int64_t bytes = 0;
  for (const Buffer& buffer : step.buffers) bytes += buffer.is_variable ? buffer.size : 0;
  return bytes;
}

int64_t most_live_bytes(const BufferProblem& step) {
  std::map<int64_t, int64_t> changes;
  for (const Buffer& buffer : step.buffers) {
    changes[buffer.lower] += buffer.size;
    changes[buffer.upper] -= buffer.size;
  }
  int64_t live = 0;
  int64_t most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, live += change);
  return most;
}

const Buffer& buffer_named(const BufferProblem& step, const std::string& id) {
  return step.buffers.at(std::ranges::find(step.buffers, id, &Buffer::id) - step.buffers.begin());
}

// Every device takes its next turn as soon as the turn that it depends on is done.
bool runs_to_its_end(const Schedule& schedule) {
  const int64_t last = (schedule.positions * schedule.virtual_stages) - 1;
  std::set<std::tuple<int64_t, int64_t, bool>> done;
  std::vector<int64_t> next(schedule.positions);
  for (size_t before = 1; before != done.size();) {
    before = done.size();
    for (int64_t position = 0; position < schedule.positions; ++position) {
      for (; next[position] < turn_count(schedule); ++next[position]) {
        const auto [stage, batch, forward] = turn_at(schedule, position, next[position]);
        const bool is_ready =
            forward ? stage == 0 || done.contains({stage - 1, batch, true})
                    : done.contains({std::min(stage + 1, last), batch, stage == last});
        if (!is_ready || batch >= schedule.micro_batches) break;
        done.insert({stage, batch, forward});
      }
    }
  }
  return std::ssize(done) == 2 * (last + 1) * schedule.micro_batches;
}

TEST_CASE("the devices' turns run every stage on every micro-batch, without a deadlock") {
  const int64_t positions = GENERATE(1, 2, 3, 4);
  const int64_t rounds = GENERATE(1, 2, 5);
  CHECK(runs_to_its_end({positions, 1, rounds}));
  CHECK(runs_to_its_end({positions, 3, positions * rounds}));
}

TEST_CASE("an MLP's step keeps what backward reads, and no more") {
  const Plan plan = classic_plan(mlp({8, 64}, 256), job_on("h100:1x1", 8), {.micro_batch = 8});
  const BufferProblem step = step_buffers(plan, 0);
  // Two float32 matrices, each with a gradient and two moments; and the input.
  CHECK(variable_bytes(step) == (2 * 64 * 256 * 16) + (8 * 64 * 4));
  const Buffer& hidden = buffer_named(step, "act");
  CHECK(hidden.size == 8 * 256 * 4);
  CHECK(hidden.upper == buffer_named(step, "w2 gradient #2").upper);
  CHECK(buffer_named(step, "norm").upper <= buffer_named(step, "down gradient").lower);
  CHECK(buffer_named(step, "up").upper == buffer_named(step, "up gradient").lower + 1);
}

TEST_CASE("a fused gate is dropped only if backward keeps what it is computed from") {
  const bool is_trained = GENERATE(false, true);
  GraphBuilder builder("gated");
  const TensorId x = builder.input("x", {8, 64}, DType::kFloat32);
  const TensorId up = builder.apply("up", "linear", {x, builder.parameter("w1", {64, 64})});
  const TensorId gate =
      is_trained ? builder.apply("gate", "linear", {x, builder.parameter("w2", {64, 64})})
                 : builder.apply("gate", "add", {x, x});
  const TensorId act = builder.apply("act", "silu", {gate});
  const TensorId loss = builder.apply("loss", "mean", {builder.apply("mul", "mul", {act, up})});
  Job job = job_on("h100:1x1", 8);
  job.runtime = Runtime::kMegatron;
  const Plan plan = classic_plan(std::move(builder).finish({loss}), job, {.micro_batch = 8});
  const BufferProblem step = step_buffers(plan, 0);
  const int64_t needed = buffer_named(step, "up gradient").lower;
  CHECK((buffer_named(step, "gate").upper > needed) == is_trained);
  CHECK((buffer_named(step, "act").upper > needed) == !is_trained);
}

// The estimate adds up folded blocks, and shares no code with the trace. It holds the weights'
// gradients throughout their block, where the trace holds each from when it is written.
TEST_CASE("the fullest rank's live bytes are at most the plan's estimate, and near it") {
  const Pins pins = GENERATE(values<Pins>({
      {},
      {.zero = 1},
      {.zero = 3},
      {.zero = 3, .recompute = Recompute::kFull},
      {.tp = 4, .zero = 2, .sequence_parallel = true},
      {.tp = 2, .recompute = Recompute::kSelective},
      {.cp = 4, .zero = 3},
      {.pp = 4, .zero = 1},
      {.tp = 2, .pp = 2, .virtual_stages = 2, .recompute = Recompute::kFull},
  }));
  Job job = job_on("h100:1x8", 32);
  job.attention = GENERATE(AttentionKernel::kFlash, AttentionKernel::kPlain);
  job.runtime = GENERATE(Runtime::kTorch, Runtime::kMegatron);
  const Plan plan = classic_plan(llama({.layers = 8, .sequence = 4096}), job, pins);
  int64_t most = 0;
  for (Rank rank = 0; rank < 8; rank += 2)
    most = std::max(most, most_live_bytes(step_buffers(plan, rank)));
  const MemoryBreakdown& memory = plan.estimate.memory;
  CHECK(most <= total(memory));
  // It also lets one virtual stage peak while the last holds its logits, which the schedule never
  // does.
  const int64_t idle_logits = plan.degrees.virtual_stages > 1 ? memory.logits : 0;
  CHECK(most >= total(memory) - memory.gathered_weights - memory.workspace - idle_logits);
  CHECK(most == Approx(total(memory)).epsilon(0.1));
}

TEST_CASE("a bucket's buffers are adjacent, and as large as the plan says") {
  const int zero = GENERATE(1, 3);
  const Plan plan = classic_plan(llama(), job_on("h100:1x4", 4), {.zero = zero});
  const BufferProblem step = step_buffers(plan, 1);
  std::multiset<int64_t> planned;
  for (const Block& block : plan.stages[0].blocks) {
    for (const Bucket& bucket : block.buckets) {
      if (bucket.parameters.size() > 1) planned.insert(bucket.bytes);
    }
  }
  std::multiset<int64_t> traced;
  for (const std::vector<int>& members : step.adjacent) {
    int64_t bytes = 0;
    for (const int member : members) bytes += step.buffers[member].size;
    traced.insert(bytes);
  }
  CHECK(!planned.empty());
  CHECK(traced == planned);
}

TEST_CASE("any plan's step has distinct ids and lifetimes that are not empty") {
  const Graph graph =
      GENERATE(0, 1) == 0 ? example_model("gpt2.json", 64) : example_model("mixtral-8x7b.json", 64);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const Plan plan = sample_plan(graph, job_on("h100:1x6", 7), {}, seed);
    const BufferProblem step = step_buffers(plan, static_cast<Rank>(seed));
    std::set<std::string> ids;
    CHECK(std::ranges::all_of(step.buffers, [&](const Buffer& buffer) {
      return ids.insert(buffer.id).second && buffer.lower < buffer.upper && buffer.size > 0;
    }));
    CHECK_THROWS_WITH(step_buffers(plan, 6), mentions("rank"));
  }
}

}  // namespace
}  // namespace shardplan
