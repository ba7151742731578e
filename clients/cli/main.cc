// shardplan: the flags of every command, and the exit status.
#include <iostream>
#include <sstream>

#include "base/errors.h"
#include "base/printable.h"
#include "clients/cli/flags.h"
#include "clients/cli/why_not_words.h"
#include "server/flag_errors.h"

namespace shardplan::cli {
namespace {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kBadInput = 2, kNoSolution = 3 };

void add_planning_flags(CLI::App& command, PlanOptions& options) {
  Section{command, "Options"}.add("-o,--output", "FILE", options.output, "Save the plan as JSON");
  command.add_option("--cluster", options.cluster, "DEVICE:NODESxDEVICES_PER_NODE, or a file")
      ->type_name("CLUSTER")
      ->group("Job")
      ->required();
  add_job_flags(command, options);
  add_pin_flags(command, options.pins);
}

void add_plan(CLI::App& app, CommonOptions& common, PlanOptions& options) {
  CLI::App& command = add_command(app, "plan", "Search for the fastest plan that fits", common);
  add_planning_flags(command, options);
  const Section general{command, "Options"};
  general.add("--sample", "SEED", options.sample, "Give a random valid plan");
  auto* problem = general.add("--write-problem", "FILE", options.problem_output,
                              "Save the solver's problem, gzipped if FILE ends in .gz");
  auto* rank = general.add("--rank", "N", options.rank, "Give only this rank's view of the plan");
  rank->excludes(problem)->excludes("--output");
  command
      .add_flag("--with-programs", options.with_programs, "Put its stages' programs in the JSON")
      ->needs(rank);
  command.footer(R"(Examples:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192 -o plan.json
  shardplan plan config.json --cluster h100:8x8 --global-batch 128 --tp 2 --memory-limit 70GiB
  shardplan plan mlp.graph.json --cluster a100-80gb:1x4 --tp 4 --pin 'up.weight=tp,_')");
  command.callback([&] { run_plan(common, options); });
}

void add_estimate(CLI::App& app, CommonOptions& common, PlanOptions& options) {
  CLI::App& command = add_command(app, "estimate", "Price a classic layout, fit or not", common);
  add_planning_flags(command, options);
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

void add_operator(CLI::App& app, CommonOptions& common, OperatorOptions& options) {
  CLI::App& command = add_command(app, "operator", "Show how one operator can be split", common);
  command.add_option("NAME", options.name, "MindSpore's, such as MatMul, or ours, such as linear")
      ->type_name("")
      ->required();
  const Section op{command, "Operator"};
  op.add("--shapes", "JSON", options.shapes, "Of the inputs")->required();
  op.add("--attrs", "JSON", options.attributes, "Its attributes, as an object");
  op.add("--precision", "NAME", options.precision, "bf16, fp16 or fp32 (default)");

  const Section split{command, "Split"};
  split.add("--devices", "N", options.devices, "The stage's size")->required();
  split.add("--strategy", "JSON", options.strategy, "Counts for each input; by default list all");
  split.add("--out-strategy", "JSON", options.out_strategy, "Counts for the output");
  split.add("--rank", "N", options.rank, "Give this rank's slices, groups and halos (0)");
  split.add("--cluster", "CLUSTER", options.cluster, "For costs; by default one node of h100");
  split.add("--limit", "N", options.limit, "List at most N strategies (100)");
  command.footer(R"(Examples:
  shardplan operator MatMul --devices 8 --shapes '[[32,64],[64,16]]' --strategy '[[2,4],[4,1]]'
  shardplan operator Softmax --devices 6 --shapes '[[48,1000]]' --attrs '{"axis":-1}')");
  command.callback([&] { run_operator(common, options); });
}

// `side` is "from" or "to". The flags of the matrix and the shape start with `prefix`.
void add_reshard_end(const Section& section, const std::string& prefix, const std::string& side,
                     ReshardEnd& end) {
  section.add(prefix + "mesh", "AXES", end.mesh, "Named axes, such as x=4,y=2");
  section.add(prefix + "device-matrix", "N,N", end.device_matrix, "Or their sizes alone");
  section.add(prefix + "devices", "N,N", end.devices, "The ranks in the matrix");
  section.add(prefix + "shape", "N,N", end.shape, "The whole tensor's");
  auto* layout = section.add("--" + side, "LAYOUT", end.layout, "Such as _,x.y");
  section.add("--" + side + "-map", "N,N", end.tensor_map, "Or a tensor map")->excludes(layout);
}

void add_reshard(CLI::App& app, CommonOptions& common, ReshardOptions& options) {
  CLI::App& command = add_command(app, "reshard", "List the steps between two layouts", common);
  const Section general{command, "Options"};
  general.add("--rank", "N", options.rank, "Give this rank's groups and shard shapes");
  general.add("--cluster", "CLUSTER", options.cluster, "Price by its links, not by bytes sent");
  general.add("--precision", "NAME", options.precision, "bf16, fp16 or fp32 (default)");
  add_reshard_end({command, "Source"}, "--", "from", options.source);
  add_reshard_end({command, "Target"}, "--to-", "to", options.target);
  command.footer(R"(The target's axes, devices and shape are the source's unless given.

Examples:
  shardplan reshard --mesh x=4,y=2 --shape 16,16,16 --from y,_,x --to _,x.y,_
  shardplan reshard --mesh x=8 --shape 64,96 --from x,_ --to-mesh a=2,b=4 --to-shape 64,8,12 --to a,b,_
  shardplan reshard --device-matrix 2,4 --shape 16,32 --from-map 1,0 --to-map 0,-1 --rank 6)");
  command.callback([&] { run_reshard(common, options); });
}

void add_verify(CLI::App& app, CommonOptions& common, VerifyOptions& options) {
  CLI::App& command = add_command(app, "verify", "Check a saved plan, and run it", common);
  command.add_option("PLAN", options.plan, "A file that `plan -o` saved, or -")
      ->type_name("")
      ->required();
  Section{command, "Options"}.add("--seed", "N", options.seed, "Of the simulation's data (0)");
  command.footer(R"(A plan with faults gives exit status 2.

Examples:
  shardplan verify plan.json
  shardplan plan mlp.graph.json --cluster h100:1x4 -o - | shardplan verify -)");
  command.callback([&] { run_verify(common, options); });
}

void add_export(CLI::App& app, CommonOptions& common, ExportOptions& options) {
  CLI::App& command = add_command(app, "export", "Write a plan in a framework's terms", common);
  command.add_option("PLAN", options.plan, "A file that `plan -o` saved, or -")
      ->type_name("")
      ->required();
  command.add_option("--to", options.target, "torch, mindspore, megatron or torchtitan")
      ->type_name("TARGET")
      ->required();
  const Section general{command, "Options"};
  general.add("-o,--output", "FILE", options.output, "Save it, rather than print it");
  general.add("--stage", "N", options.stage, "The pipeline stage, where each has its own file");
  command.footer(
      R"(A plan that the target cannot express gives exit status 3. `plan --for TARGET` finds one that it can.

Examples:
  shardplan export plan.json --to megatron
  shardplan export plan.json --to mindspore -o strategy.ckpt)");
  command.callback([&] { run_export(common, options); });
}

void add_calibrate(CLI::App& app, CommonOptions& common, CalibrateOptions& options) {
  CLI::App& command = add_command(app, "calibrate", "Fit a cluster's links to nccl-tests", common);
  command.add_option("FILE", options.logs, "The output of nccl-tests, or -")
      ->type_name("")
      ->required();
  command.add_option("--cluster", options.cluster, "The preset or cluster file to start from")
      ->type_name("CLUSTER")
      ->required();
  Section{command, "Options"}.add("-o,--output", "FILE", options.output, "Save the cluster file");
  const Section hints{command, "For runs that do not tell"};
  hints.add("--collective", "NAME", options.collective, "all-gather or all-to-all");
  hints.add("--ranks", "N", options.ranks, "How many took part");
  hints.add("--nodes", "N", options.nodes, "How many they were on");
  command.footer(R"(A run on one node fits the link inside it; a run on several, the link between.

Examples:
  shardplan calibrate one_node.txt two_nodes.txt --cluster h100:16x8 -o cluster.json)");
  command.callback([&] { run_calibrate(common, options); });
}

void add_solve(CLI::App& app, CommonOptions& common, SolveOptions& options) {
  CLI::App& command = add_command(app, "solve", "Run the strategy solver on a problem", common);
  command.add_option("PROBLEM", options.problem, "IOPDDL contest JSON, plain or gzipped, or -")
      ->type_name("")
      ->required();
  Section{command, "Options"}.add("-o,--output", "FILE", options.output,
                                  "Save the strategies as a list");
  const Section limits{command, "When to stop"};
  limits.add("--time-limit", "SECONDS", options.time_limit, "For the whole command");
  limits.add("--work", "N", options.work, "Table entries to visit (10^10 without a time limit)");
  limits.add("--gap", "FRACTION", options.gap, "Once the cost is proven this near the least (0)");
  const Section search{command, "Search"};
  search.add("--seed", "N", options.seed, "Of its random choices (0)");
  search.add("--searches", "N", options.searches, "Run N side by side, sharing their finds (2)");
  search.add("--threads", "N", options.threads, "Run them on N threads; by default one per core");
  command.footer(R"(The answer is the same on every run, unless the time limit cuts it short.

Examples:
  shardplan solve attention.problem.json
  shardplan solve problem.json.gz --time-limit 10 -o strategies.txt)");
  command.callback([&] { run_solve(common, options); });
}

void add_health(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "health", "Ask whether a server is serving", common);
  command.footer(
      R"(Exit status 0 if it is, and 1 if not. The server is by default 127.0.0.1:50051, and has 5 s.

Examples:
  shardplan health --server unix:/run/shardplan/socket
  shardplan health --server planner:50051 --wait 60)");
  command.callback([&] { run_health(common); });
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
  OperatorOptions single_operator;
  ReshardOptions reshard;
  VerifyOptions verify;
  ExportOptions exporting;
  CalibrateOptions calibrate;
  SolveOptions solve;
  add_plan(app, common, plan);
  add_estimate(app, common, plan);
  add_size(app, common);
  add_explain(app, common);
  add_comparing_commands(app, common);
  add_verify(app, common, verify);
  add_export(app, common, exporting);
  add_calibrate(app, common, calibrate);
  add_solve(app, common, solve);
  add_placement_commands(app, common);
  add_groups(app, common, groups);
  add_operator(app, common, single_operator);
  add_reshard(app, common, reshard);
  add_health(app, common);
  app.footer(R"(Example:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192

`shardplan COMMAND --help` lists a command's flags.
Exit status: 0 done, 2 bad input, 3 no solution, 1 anything else.)");
  if (parse_command_line(app, argc, argv) && app.get_subcommands().empty()) {
    refuse("give a command; shardplan --help lists them");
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
    std::vector<std::string> words = cli::with_pins_as_flags({argv, argv + argc});
    std::vector<char*> pointers;
    pointers.reserve(words.size());
    for (std::string& word : words) pointers.push_back(word.data());
    cli::run_command(static_cast<int>(pointers.size()), pointers.data());
    return cli::kDone;
  } catch (const shardplan::BadInput& error) {
    return cli::complain(error, cli::kBadInput);
  } catch (const shardplan::NoSolution& error) {
    return cli::complain(error, cli::kNoSolution);
  } catch (const std::exception& error) {
    return cli::complain(error, cli::kFailed);
  }
}
