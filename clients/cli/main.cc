// shardplan: the flags of every command, and the exit status. The only file that includes CLI11.
#include <charconv>
#include <iostream>
#include <sstream>

#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/commands.h"

namespace shardplan::cli {
namespace {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kBadInput = 2, kNoSolution = 3 };

// CLI11's own conversions read 010 as 8, and let a number that is too large pass.
template <typename Number>
void parse_value(std::string_view flag, std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) refuse("{}: {} is out of range", flag, text);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("{} takes {}, not {}", flag, std::is_integral_v<Number> ? "whole numbers" : "a number",
           in_quotes(text));
  }
}

template <typename Number>
void parse_value(std::string_view flag, std::string_view text, std::vector<Number>& numbers) {
  for (const auto item : split_text(text, ',')) parse_value(flag, item, numbers.emplace_back());
}

void parse_value(std::string_view /*flag*/, std::string_view text, std::string& value) {
  value = text;
}

// The flags under one heading of a command's help.
struct Section {
  CLI::App& command;
  std::string heading;

  template <typename Value>
  CLI::Option* add(const std::string& flag, const std::string& kind, std::optional<Value>& value,
                   const std::string& help) const {
    const auto store = [flag, &value](const CLI::results_t& texts) {
      parse_value(flag, texts.front(), value.emplace());
      return true;
    };
    return command.add_option(flag, CLI::callback_t(store), help)->type_name(kind)->group(heading);
  }
};

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      CommonOptions& common) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", common.json, "Print the response as JSON");
  command.add_option("--server", common.server, "Ask this server, not one in this process")
      ->type_name("ADDRESS")
      ->envname("SHARDPLAN_SERVER");
  return command;
}

void add_job_flags(CLI::App& command, PlanOptions& options) {
  command.add_option("MODEL", options.model, "A config.json or its folder, a graph file, or -")
      ->type_name("")
      ->required();
  const Section general{command, "Options"};
  general.add("-o,--output", "FILE", options.output, "Save the plan as JSON");
  general.add("--threads", "N", options.threads, "Search on N threads; the plan is the same");

  const Section job{command, "Job"};
  command.add_option("--cluster", options.cluster, "DEVICE:NODESxDEVICES_PER_NODE, or a file")
      ->type_name("CLUSTER")
      ->group(job.heading)
      ->required();
  job.add("--global-batch", "N", options.global_batch, "Samples a step; a graph has its own");
  job.add("--seq-len", "N", options.sequence_length, "Tokens a sample; by default the model's");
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
  pins.add("--pp", "N", options.pp, "Pipeline stages");
  pins.add("--virtual-stages", "N", options.virtual_stages, "Interleaved chunks per stage");
  pins.add("--micro-batch", "N", options.micro_batch, "Samples at a time per data-parallel rank");
  pins.add("--zero", "0..3", options.zero, "ZeRO stage; 3 is FSDP");
  pins.add("--shard-degree", "N", options.shard_degree, "The part of dp that ZeRO splits over");
  pins.add("--recompute", "NAME", options.recompute, "none, selective or full");
  const auto set_sequence_parallel = [&](int64_t ons) { options.sequence_parallel = ons > 0; };
  command
      .add_flag_function("--sequence-parallel,!--no-sequence-parallel", set_sequence_parallel,
                         "Split the sequence over tp between matmuls")
      ->group(pins.heading);
  command.add_option("--pin", options.layouts, "Fix matching parameters or operators; repeatable")
      ->type_name("GLOB=LAYOUT")
      ->allow_extra_args(false)
      ->group(pins.heading);
}

void add_plan(CLI::App& app, CommonOptions& common, PlanOptions& options) {
  CLI::App& command = add_command(app, "plan", "Search for the fastest plan that fits", common);
  add_job_flags(command, options);
  add_pin_flags(command, options.pins);
  Section{command, "Options"}.add("--sample", "SEED", options.sample, "Give a random valid plan");
  command.footer(R"(Examples:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192 -o plan.json
  shardplan plan config.json --cluster h100:8x8 --global-batch 128 --tp 2 --memory-limit 70GiB
  shardplan plan mlp.graph.json --cluster a100-80gb:1x4 --tp 4 --pin 'up.weight=tp,_')");
  command.callback([&] { run_plan(common, options); });
}

void add_estimate(CLI::App& app, CommonOptions& common, PlanOptions& options) {
  CLI::App& command = add_command(app, "estimate", "Price a classic layout, fit or not", common);
  add_job_flags(command, options);
  add_pin_flags(command, options.pins);
  command.footer(R"(Degrees that are not given are 1 or off, except that dp takes the other devices.

Examples:
  shardplan estimate config.json --cluster h100:2x8 --global-batch 64 --dp 8 --tp 2 --zero 3)");
  command.callback([&] { run_estimate(common, options); });
}

void add_groups(CLI::App& app, CommonOptions& common, GroupsOptions& options) {
  CLI::App& command = add_command(app, "groups", "List the devices that belong together", common);
  const Section devices{command, "Devices"};
  devices.add("--device-matrix", "N,N", options.device_matrix, "Axis sizes, the last fastest");
  devices.add("--mesh", "AXES", options.mesh, "The same with names, such as dp=2,tp=4");
  devices.add("--devices", "N,N", options.devices, "The ranks in it; by default 0, 1, 2, ...");
  devices.add("--rank", "N", options.rank, "Answer for this rank; by default for all");

  const Section query{command, "Question"};
  auto* along = query.add("--along", "AXIS", options.along, "By name, or by place from the left");
  auto* map = query.add("--tensor-map", "N,N", options.tensor_map, "Axes from the right, or -1");
  query.add("--layout", "LAYOUT", options.layout, "Such as _,tp")->excludes(along)->excludes(map);
  map->excludes(along);
  query.add("--shape", "N,N", options.shape, "The whole tensor's, to get its slice");
  query.add("--optimizer-shard-size", "N", options.optimizer_shard_size,
            "Shard a slice's state over N of its holders; -1 is all");
  command.footer(R"(Examples:
  shardplan groups --device-matrix 2,4 --rank 5 --along 0
  shardplan groups --device-matrix 2,4 --rank 5 --tensor-map -1,0 --shape 64,32
  shardplan groups --mesh dp=4,tp=2 --layout tp,_ --optimizer-shard-size 2)");
  command.callback([&] { run_groups(common, options); });
}

void run_command(int argc, char** argv) {
  constexpr size_t kHelpIndent = 34;
  CLI::App app("Plans how to split a model over a cluster for training.", "shardplan");
  app.get_formatter()->column_width(kHelpIndent);
  app.set_version_flag("--version", "shardplan " SHARDPLAN_VERSION);
  app.require_subcommand(0, 1);
  CommonOptions common;
  PlanOptions plan;
  GroupsOptions groups;
  add_plan(app, common, plan);
  add_estimate(app, common, plan);
  add_groups(app, common, groups);
  app.footer(R"(Example:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192

`shardplan COMMAND --help` lists a command's flags.
Exit status: 0 done, 2 bad input, 3 no solution, 1 anything else.)");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) refuse("give a command; shardplan --help lists them");
  } catch (const CLI::Success& done) {
    app.exit(done);
  } catch (const CLI::ParseError& error) {
    refuse("{}; see --help", error.what());
  }
}

int complain(const std::exception& error, ExitStatus status) {
  std::istringstream lines(std::string("shardplan: ") + error.what());
  for (std::string line; std::getline(lines, line);) std::cerr << printable(line) << '\n';
  return status;
}

}  // namespace
}  // namespace shardplan::cli

int main(int argc, char** argv) {
  namespace cli = shardplan::cli;
  try {
    cli::run_command(argc, argv);
    return cli::kDone;
  } catch (const shardplan::BadInput& error) {
    return cli::complain(error, cli::kBadInput);
  } catch (const shardplan::NoSolution& error) {
    return cli::complain(error, cli::kNoSolution);
  } catch (const std::exception& error) {
    return cli::complain(error, cli::kFailed);
  }
}
