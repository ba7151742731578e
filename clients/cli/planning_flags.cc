// The flags of plan and estimate, and those of a job and its pins, which other commands share.
#include <memory>

#include "clients/cli/flags.h"

namespace shardplan::cli {
namespace {

void add_planning_flags(CLI::App& command, PlanOptions& options) {
  Section{command, "Options"}.add("-o,--output", "FILE", options.output, "Save the plan as JSON");
  command.add_option("--cluster", options.cluster, "DEVICE:NODESxDEVICES_PER_NODE, or a file")
      ->type_name("CLUSTER")
      ->group("Job")
      ->required();
  add_job_flags(command, options);
  add_pin_flags(command, options.pins);
}

void add_plan(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "plan", "Search for the fastest plan that fits", common);
  const auto options = std::make_shared<PlanOptions>();
  add_planning_flags(command, *options);
  const Section general{command, "Options"};
  general.add("--sample", "SEED", options->sample, "Give a random valid plan");
  auto* problem = general.add("--write-problem", "FILE", options->problem_output,
                              "Save the solver's problem, gzipped if FILE ends in .gz");
  auto* rank = general.add("--rank", "N", options->rank, "Give only this rank's view of the plan");
  rank->excludes(problem)->excludes("--output");
  command
      .add_flag("--with-programs", options->with_programs, "Put its stages' programs in the JSON")
      ->needs(rank);
  command.footer(R"(Examples:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192 -o plan.json
  shardplan plan config.json --cluster h100:8x8 --global-batch 128 --tp 2 --memory-limit 70GiB
  shardplan plan mlp.graph.json --cluster a100-80gb:1x4 --tp 4 --pin 'up.weight=tp,_')");
  command.callback([&common, options] { run_plan(common, *options); });
}

void add_estimate(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "estimate", "Price a classic layout, fit or not", common);
  const auto options = std::make_shared<PlanOptions>();
  add_planning_flags(command, *options);
  command.footer(R"(Degrees that are not given are 1 or off, except that dp takes the other devices.

Examples:
  shardplan estimate config.json --cluster h100:2x8 --global-batch 64 --dp 8 --tp 2 --zero 3)");
  command.callback([&common, options] { run_estimate(common, *options); });
}

}  // namespace

void add_planning_commands(CLI::App& app, CommonOptions& common) {
  add_plan(app, common);
  add_estimate(app, common);
}

void add_job_flags(CLI::App& command, PlanOptions& options) {
  command
      .add_option("MODEL", options.model,
                  "A config.json or its folder, an ONNX or graph file, or -")
      ->type_name("")
      ->required();
  const Section general{command, "Options"};
  general.add("--threads", "N", options.threads, "Search on N threads; the plan is the same");

  const Section job{command, "Job"};
  job.add("--global-batch", "N", options.global_batch, "Samples a step; a graph has its own");
  job.add("--seq-len", "N", options.sequence_length, "Tokens a sample; by default the model's");
  job.add_repeatable("--dim", "NAME=N", options.dimensions, "Set an ONNX symbolic dimension");
  job.add("--inter-node-gbps", "N", options.inter_node_gbps, "Gbit/s between nodes, per device");
  job.add("--memory-limit", "SIZE", options.memory_limit, "Per device, such as 70GiB");
  job.add("--headroom", "SHARE", options.headroom, "Memory left free without a limit (0.05)");
  job.add("--runtime", "NAME", options.runtime, "torch (default) or megatron");
  job.add("--attention", "NAME", options.attention, "flash (default) or plain");
  job.add("--precision", "NAME", options.precision, "bf16, fp16 or fp32; by default the model's");
  job.add("--optimizer", "NAME", options.optimizer, "adam (default), momentum or sgd");
}

void add_pin_flags(CLI::App& command, PinOptions& options) {
  const Section pins{command, "Pins"};
  pins.add("--dp", "N", options.dp, "Data-parallel degree");
  pins.add("--tp", "N", options.tp, "Tensor-parallel degree");
  pins.add("--cp", "N", options.cp, "Context-parallel degree");
  pins.add("--ep", "N", options.ep, "Expert-parallel degree; it divides dp");
  pins.add("--pp", "N", options.pp, "Pipeline-parallel degree");
  pins.add("--virtual-stages", "N", options.virtual_stages, "Stages on each device, interleaved");
  pins.add("--micro-batch", "N", options.micro_batch, "Samples at a time per data-parallel rank");
  pins.add("--zero", "0..3", options.zero, "ZeRO stage; 3 is FSDP");
  pins.add("--shard-degree", "N", options.shard_degree, "The part of dp that ZeRO splits over");
  pins.add("--recompute", "NAME", options.recompute, "none, selective or full");
  const auto set_sequence_parallel = [&](int64_t ons) { options.sequence_parallel = ons > 0; };
  command
      .add_flag_function("--sequence-parallel,!--no-sequence-parallel", set_sequence_parallel,
                         "Split the sequence over tp between matmuls")
      ->group(pins.heading);
  pins.add_repeatable("--pin", "GLOB=LAYOUT", options.layouts, "Fix parameters or operators");
  pins.add_repeatable("--strategy-file", "FILE", options.strategy_files,
                      "Fix what a MindSpore file does");
  pins.add("--for", "TARGET", options.target, "torch, jax, mindspore, megatron or torchtitan");
}

}  // namespace shardplan::cli
