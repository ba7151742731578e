#include "planner/search/search.h"

#include <limits>
#include <memory>
#include <set>

#include "base/errors.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

constexpr int64_t kGiB = int64_t{1} << 30;

Job limited(Job job, int64_t bytes) {
  job.memory_limit_bytes = bytes;
  return job;
}

TEST_CASE("a pinned ZeRO stage gives way, with a warning, where tp and pp take every device") {
  const int64_t pp = GENERATE(1, 2);
  const Plan plan = find_plan(llama({2, 16, 4, 2, 21, 8}), job_on("cpu:1x4", 4),
                              {.tp = 4 / pp, .pp = pp, .zero = GENERATE(1, 3)});
  CHECK(plan.degrees.zero == 0);
  CHECK_THAT(plan.warnings.at(0), mentions("zero has no effect"));
}

// Nothing is pinned, and the graph has no name that could give the answer away.
TEST_CASE("the search finds the column-then-row split of an MLP by itself") {
  const Plan plan = find_plan(mlp({8, 64, 4096}, 32768), job_on("h100:1x8", 8), {});
  CHECK(plan.degrees.tp == 8);
  CHECK(stored_layout(plan, "w1") == "tp,_");
  CHECK(stored_layout(plan, "w2") == "_,tp");
  CHECK(output_layout(plan, "act") == "_,_,tp");
  CHECK(output_layout(plan, "down") == "_,_,_/sum=tp");
}

TEST_CASE("the same MLP on many tokens is planned data-parallel") {
  const Plan plan = find_plan(mlp({64, 8192, 256}, 1024), job_on("h100:1x8", 64), {});
  CHECK(plan.degrees.dp == 8);
  CHECK(plan.classic);
}

std::vector<Pins> every_classic_layout(const Job& job) {
  std::vector<Pins> all;
  const int64_t devices = device_count(job.cluster);
  for (const int64_t tp : divisors(devices)) {
    for (const int64_t micro_batch : divisors(job.global_batch * tp / devices)) {
      for (const int64_t shard_degree : divisors(devices / tp)) {
        for (int variant = 0; variant < 4 * 2 * 3; ++variant) {
          if (shard_degree == 1 && variant % 4 > 0) continue;
          all.push_back({.tp = tp,
                         .micro_batch = micro_batch,
                         .shard_degree = shard_degree,
                         .zero = variant % 4,
                         .sequence_parallel = variant / 4 % 2 == 1,
                         .recompute = static_cast<Recompute>(variant / 8)});
        }
      }
    }
  }
  return all;
}

// By trying every one, which the search's bounds are there to avoid.
double fastest_classic(const Graph& graph, const Job& job) {
  double fastest = std::numeric_limits<double>::infinity();
  for (const Pins& pins : every_classic_layout(job)) {
    const Estimate estimate = classic_plan(graph, job, pins).estimate;
    if (estimate.fits()) fastest = std::min(fastest, estimate.step_seconds);
  }
  return fastest;
}

TEST_CASE("the baseline is the best classic layout of one stage, and the plan is no slower") {
  const Graph graph = llama({.layers = 12});
  Job job = limited(job_on("a100-40gb:1x4", 8), GENERATE(6, 9, 14, 40) * kGiB);
  job.attention = GENERATE(AttentionKernel::kFlash, AttentionKernel::kPlain);
  const Plan plan = find_plan(graph, job, {.pp = 1});
  REQUIRE(plan.baseline.has_value());
  const double baseline = plan.baseline.value_or(Baseline()).step_seconds;
  CHECK(baseline == fastest_classic(graph, job));
  CHECK(plan.estimate.fits());
  CHECK(plan.estimate.step_seconds * (plan.classic ? 1 : 1.02) <= baseline);
}

TEST_CASE("a classic plan is the estimate of its degrees") {
  const Graph graph = example_model("llama-3-8b.json", 8192);
  Job job = job_on("h100:4x8", 64);
  job.runtime = Runtime::kMegatron;
  Plan plan = find_plan(graph, job, {.recompute = Recompute::kNone});
  REQUIRE(plan.classic);
  const Degrees& degrees = plan.degrees;
  plan.baseline.reset();
  plan.proof.reset();
  CHECK((plan == classic_plan(graph, job,
                              {.tp = degrees.tp,
                               .cp = degrees.cp,
                               .pp = degrees.pp,
                               .virtual_stages = degrees.virtual_stages,
                               .micro_batch = degrees.micro_batch,
                               .shard_degree = degrees.shard_degree,
                               .zero = degrees.zero,
                               .sequence_parallel = degrees.sequence_parallel,
                               .recompute = degrees.recompute})));
}

TEST_CASE("just as many blocks recompute as memory requires") {
  const Graph graph = llama({.layers = 16, .sequence = 8192});
  const Pins pins = {.tp = 1, .cp = 1, .pp = 1, .micro_batch = 1, .zero = 3};
  const Job job = job_on("h100:1x8", 8);
  const Plan roomy = find_plan(graph, job, pins);
  CHECK(roomy.degrees.recompute == Recompute::kNone);
  const int64_t per_block = roomy.estimate.memory.activations / 16;
  const Job tight =
      limited(job, classic_plan(graph, job, pins).estimate.peak_memory_bytes - (9 * per_block / 2));
  const Plan plan = find_plan(graph, tight, pins);
  CHECK(plan.estimate.fits());
  CHECK(std::ranges::count(plan.stages[0].blocks, Recompute::kFull, &Block::recompute) == 5);
}

TEST_CASE("the plan is the same on any number of threads") {
  const Graph graph = example_model("llama-3-8b.json", 4096);
  const Job job = job_on("a100-40gb:3x8", 96);
  const Plan alone = find_plan(graph, job, {}, {.threads = 1});
  CHECK((find_plan(graph, job, {}, {.threads = 2}) == alone));
  CHECK((find_plan(graph, job, {}, {.threads = 7}) == alone));
}

TEST_CASE("when nothing fits, the error says what the leanest plan needs and what takes it") {
  const Job job = limited(job_on("cpu:1x4", 4), 1 << 20);
  const Graph graph = mlp({4, 1024}, 1024);
  CHECK_THROWS_AS(find_plan(graph, job, {}), NoSolution);
  CHECK_THROWS_WITH(find_plan(graph, job, {}), mentions("limit of 1.0 MiB") &&
                                                   mentions("weights 2.0 MiB") &&
                                                   mentions("\"w1\" 4.0 MiB"));
}

TEST_CASE("when nothing fits, the error offers only the remedies that bear on the request") {
  const Graph graph = mlp({4, 1024}, 1024);
  Job job = limited(job_on("cpu:1x4", 4), 1 << 20);
  CHECK_THROWS_WITH(find_plan(graph, job, {}), mentions("help: a higher limit (--memory-limit)"));
  CHECK_THROWS_WITH(find_plan(graph, job, {.zero = 0}), mentions("help: fewer pins; "));
  job.cluster.device.memory_bytes = 1 << 20;
  CHECK_THROWS_WITH(find_plan(graph, job, {}), mentions("help: more nodes (`shardplan size`"));
}

TEST_CASE("pins hold, and the rest is searched") {
  const Graph graph = llama();
  const Job job = job_on("h100:1x8", 32);
  const Plan plan = find_plan(
      graph, job,
      {.tp = 2, .pp = 1, .micro_batch = 2, .zero = 3, .recompute = Recompute::kSelective});
  CHECK(plan.degrees.dp == 4);
  CHECK(plan.degrees.micro_batch == 2);
  CHECK(plan.micro_batches == 4);
  CHECK(plan.degrees.recompute == Recompute::kSelective);
  for (const StoredParameter& parameter : plan.stages[0].parameters) {
    CHECK(to_text(parameter.stored, plan.device_matrix).find("dp") != std::string::npos);
  }
  CHECK(find_plan(graph, job, {.sequence_parallel = true}).degrees.sequence_parallel);
}

TEST_CASE("layout pins hold for parameters and outputs, in one layer or all") {
  const Graph graph = llama({.layers = 6});
  const Job job = job_on("h100:1x8", 32);
  const Plan plan = find_plan(graph, job,
                              {.pp = 1,
                               .layouts = {{"*.up_proj.weight", "_,tp"},
                                           {"model.layers.3.mlp.up_proj.weight", "dp,_"},
                                           {"lm_head", "dp,tp,_"}}});
  CHECK(plan.degrees.tp > 1);
  CHECK(stored_layout(plan, "model.layers.2.mlp.up_proj.weight") == "_,tp");
  CHECK(stored_layout(plan, "model.layers.3.mlp.up_proj.weight") == "dp,_");
  CHECK(stored_layout(plan, "model.layers.5.mlp.up_proj.weight") == "_,tp");
  CHECK(output_layout(plan, "lm_head") == "dp,tp,_");

  const auto pinned = [&](const char* glob, const char* layout) {
    return find_plan(graph, job, {.tp = 2, .pp = 1, .layouts = {{glob, layout}}});
  };
  CHECK_THROWS_WITH(pinned("*.nothing", "_"), mentions("matches no parameter"));
  CHECK_THROWS_WITH(pinned("lm_head.weight", "tp"), mentions("has 2 dimensions"));
  CHECK_THROWS_WITH(pinned("lm_head.weight", "pt,_"), mentions("no axis \"pt\""));
  CHECK_THROWS_WITH(pinned("model.norm", "dp,_,tp"), mentions("only as dp,_,_ or dp,tp,_"));
}

TEST_CASE("an operator without a rule is replicated, with a warning, and fixes the batch") {
  GraphBuilder builder("custom");
  const TensorId x = builder.input("x", {8, 32}, DType::kFloat32);
  const TensorId y = builder.apply("y", "linear", {x, builder.parameter("w", {32, 32})});
  builder.declare({"z", {8, 32}});
  const TensorId loss = builder.apply("loss", "mean", {builder.apply("z", "fft", {y})});
  const Graph graph = std::move(builder).finish({loss});
  const Plan plan = find_plan(graph, job_on("cpu:1x2", 8), {.dp = 2});
  CHECK(output_layout(plan, "y") == "dp,_");
  CHECK(output_layout(plan, "z") == "_,_");
  CHECK(plan.micro_batches == 1);
  CHECK_THAT(plan.warnings.at(0), mentions("no rule for \"fft\""));
  CHECK_THROWS_WITH(find_plan(graph, job_on("cpu:1x2", 16), {}), mentions("needs the whole batch"));
}

TEST_CASE("a batch that does not divide is split in ceiling chunks, and the plan says so") {
  const Plan plan = find_plan(llama(), job_on("h100:1x4", 6), {.dp = 4, .micro_batch = 2});
  CHECK(batch_length(plan.graph) == 6);
  CHECK_THAT(plan.warnings.at(0), mentions("global batch of 6"));
}

TEST_CASE("a prime batch is still cut into large micro-batches") {
  const Graph graph = example_model("gpt2.json", 128);
  const Job job = job_on("a100-40gb:1x1", 1009);
  const double by_hand = classic_plan(graph, job, {.micro_batch = 253}).estimate.step_seconds;
  CHECK(find_plan(graph, job, {}).estimate.step_seconds <= 1.01 * by_hand);
}

TEST_CASE("sharding over part of a node is searched") {
  const Graph graph = example_model("llama-3-8b.json", 512);
  Job job = limited(job_on("h100:1x8", 64), 55 * kGiB);
  job.runtime = Runtime::kMegatron;
  const Estimate by_hand =
      classic_plan(graph, job, {.micro_batch = 1, .shard_degree = 4, .zero = 2}).estimate;
  const Plan plan = find_plan(graph, job, {.tp = 1, .pp = 1, .micro_batch = 1});
  REQUIRE(by_hand.fits());
  CHECK(plan.estimate.step_seconds <= by_hand.step_seconds);
  CHECK(plan.degrees.shard_degree == 4);
}

TEST_CASE("a pin that cannot hold in full is refused or recorded") {
  const Graph graph = llama();
  Job job = job_on("h100:1x4", 8);
  const std::vector<LayoutPin> head = {{"lm_head.weight", "tp,_"}};
  CHECK_THAT(find_plan(graph, job, {.tp = 1, .layouts = head}).warnings.at(0),
             mentions("splits nothing"));
  CHECK_THAT(find_plan(graph, job, {.tp = 2, .pp = 1, .zero = 3, .layouts = head}).warnings.at(0),
             mentions("\"lm_head.weight\" has ZeRO 2, not 3"));
  job.runtime = Runtime::kMegatron;
  CHECK_THROWS_WITH(find_plan(graph, job, {.layouts = head}), mentions("only classic layouts"));
}

TEST_CASE("samples differ by seed, repeat for one, and keep to the pins") {
  const Graph graph = llama();
  const Job job = job_on("h100:1x4", 8);
  std::set<double> times;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const Plan plan = sample_plan(graph, job, {.dp = 2}, seed);
    CHECK(plan.degrees.dp == 2);
    CHECK((plan == sample_plan(graph, job, {.dp = 2}, seed)));
    times.insert(plan.estimate.step_seconds);
  }
  CHECK(times.size() == 8);
}

TEST_CASE("a search reports progress to the end, and stops when asked") {
  const Graph graph = llama();
  const Job job = job_on("h100:2x8", 64);
  Progress last;
  const Plan plan =
      find_plan(graph, job, {}, {.on_progress = [&](const Progress& now) { last = now; }});
  CHECK(last.done == last.total);
  CHECK(last.best_step_seconds == plan.estimate.step_seconds);

  const auto source = std::make_unique<std::stop_source>();
  const auto stop_at_once = [&](const Progress& now) {
    last = now;
    source->request_stop();
  };
  CHECK_THROWS_AS(find_plan(graph, job, {}, {1, source->get_token(), stop_at_once}), Cancelled);
  CHECK(last.bounded < last.total);
}

}  // namespace
}  // namespace shardplan
