// The flags of groups, operator, reshard and health.
#include <memory>

#include "clients/cli/flags.h"

namespace shardplan::cli {
namespace {

void add_groups(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "groups", "List the devices that belong together", common);
  const auto options = std::make_shared<GroupsOptions>();
  const Section devices{command, "Devices"};
  devices.add("--device-matrix", "N,N", options->device_matrix, "Axis sizes, the last fastest");
  devices.add("--mesh", "AXES", options->mesh, "The same with names, such as dp=2,tp=4");
  devices.add("--devices", "N,N", options->devices, "The ranks in it; by default 0, 1, 2, ...");
  devices.add("--rank", "N", options->rank, "Answer for this rank; by default for all");

  const Section query{command, "Question"};
  auto* along = query.add("--along", "AXIS", options->along, "By name, or by place from the left");
  auto* map = query.add("--tensor-map", "N,N", options->tensor_map, "Axes from the right, or -1");
  query.add("--layout", "LAYOUT", options->layout, "Such as _,tp")->excludes(along)->excludes(map);
  map->excludes(along);
  query.add("--shape", "N,N", options->shape, "The whole tensor's, to get its slice");
  query.add("--optimizer-shard-size", "N", options->optimizer_shard_size,
            "Shard a slice's state over N of its holders; -1 is all");
  command.footer(R"(Examples:
  shardplan groups --device-matrix 2,4 --rank 5 --along 0
  shardplan groups --device-matrix 2,4 --rank 5 --tensor-map -1,0 --shape 64,32
  shardplan groups --mesh dp=4,tp=2 --layout tp,_ --optimizer-shard-size 2)");
  command.callback([&common, options] { run_groups(common, *options); });
}

void add_operator(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "operator", "Show how one operator can be split", common);
  const auto options = std::make_shared<OperatorOptions>();
  command.add_option("NAME", options->name, "MindSpore's, such as MatMul, or ours, such as linear")
      ->type_name("")
      ->required();
  const Section op{command, "Operator"};
  op.add("--shapes", "JSON", options->shapes, "Of the inputs")->required();
  op.add("--attrs", "JSON", options->attributes, "Its attributes, as an object");
  op.add("--precision", "NAME", options->precision, "bf16, fp16 or fp32 (default)");

  const Section split{command, "Split"};
  split.add("--devices", "N", options->devices, "The stage's size")->required();
  split.add("--strategy", "JSON", options->strategy, "Counts for each input; by default list all");
  split.add("--out-strategy", "JSON", options->out_strategy, "Counts for the output");
  split.add("--rank", "N", options->rank, "Give this rank's slices, groups and halos (0)");
  split.add("--cluster", "CLUSTER", options->cluster, "For costs; by default one node of h100");
  split.add("--limit", "N", options->limit, "List at most N strategies (100)");
  command.footer(R"(Examples:
  shardplan operator MatMul --devices 8 --shapes '[[32,64],[64,16]]' --strategy '[[2,4],[4,1]]'
  shardplan operator Softmax --devices 6 --shapes '[[48,1000]]' --attrs '{"axis":-1}')");
  command.callback([&common, options] { run_operator(common, *options); });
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

void add_reshard(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "reshard", "List the steps between two layouts", common);
  const auto options = std::make_shared<ReshardOptions>();
  const Section general{command, "Options"};
  general.add("--rank", "N", options->rank, "Give this rank's groups and shard shapes");
  general.add("--cluster", "CLUSTER", options->cluster, "Price by its links, not by bytes sent");
  general.add("--precision", "NAME", options->precision, "bf16, fp16 or fp32 (default)");
  add_reshard_end({command, "Source"}, "--", "from", options->source);
  add_reshard_end({command, "Target"}, "--to-", "to", options->target);
  command.footer(R"(The target's axes, devices and shape are the source's unless given.

Examples:
  shardplan reshard --mesh x=4,y=2 --shape 16,16,16 --from y,_,x --to _,x.y,_
  shardplan reshard --mesh x=8 --shape 64,96 --from x,_ --to-mesh a=2,b=4 --to-shape 64,8,12 --to a,b,_
  shardplan reshard --device-matrix 2,4 --shape 16,32 --from-map 1,0 --to-map 0,-1 --rank 6)");
  command.callback([&common, options] { run_reshard(common, *options); });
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

}  // namespace

void add_query_commands(CLI::App& app, CommonOptions& common) {
  add_groups(app, common);
  add_operator(app, common);
  add_reshard(app, common);
  add_health(app, common);
}

}  // namespace shardplan::cli
