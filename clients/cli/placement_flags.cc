// The flags of allocate, place and partition.
#include <memory>

#include "clients/cli/allocate_command.h"
#include "clients/cli/flags.h"
#include "clients/cli/partition_command.h"
#include "clients/cli/place_command.h"

namespace shardplan::cli {
namespace {

void add_allocate(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "allocate", "Give buffers offsets in one arena", common);
  const auto options = std::make_shared<AllocateOptions>();
  command.add_option("BUFFERS", options->file, "A file, or -")->type_name("")->required();
  command.callback([&common, options] { run_allocate(common, *options); });
}

void add_place(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "place", "Shard embedding tables", common);
  const auto options = std::make_shared<PlaceOptions>();
  command.add_option("TABLES", options->file, "A file, or -")->type_name("")->required();
  command.callback([&common, options] { run_place(common, *options); });
}

void add_partition(CLI::App& app, CommonOptions& common) {
  CLI::App& command =
      add_command(app, "partition", "Split a graph's vertices over devices", common);
  const auto options = std::make_shared<PartitionOptions>();
  command.add_option("GRAPH", options->file, "A file, or -")->type_name("")->required();
  command.callback([&common, options] { run_partition(common, *options); });
}

}  // namespace

void add_placement_commands(CLI::App& app, CommonOptions& common) {
  add_allocate(app, common);
  add_place(app, common);
  add_partition(app, common);
}

}  // namespace shardplan::cli
