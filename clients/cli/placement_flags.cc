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
  command
      .add_option("BUFFERS", options->file,
                  "Buffers as CSV (id,lower,upper,size), a saved plan, or -")
      ->type_name("")
      ->required();
  const Section layout{command, "Layout"};
  layout.add("--capacity", "SIZE", options->capacity,
             "Fit in this, and stop there (else minimise)");
  layout.add("--alignment", "SIZE", options->alignment, "Of every offset (1)");
  layout.add("--rank", "N", options->rank, "For a plan: whose training step to lay out (0)");
  layout.add("-o,--output", "FILE", options->output, "Save the buffers and their offsets as CSV");
  const Section search{command, "Search"};
  search.add("--time-limit", "SECONDS", options->time_limit, "For the whole command");
  search.add("--work", "N", options->work, "A budget in steps of about a nanosecond (2 x 10^9)");
  search.add("--seed", "N", options->seed, "Of the search's random choices (0)");
  search.add("--threads", "N", options->threads, "The most to use; the search needs only one");
  command.footer(
      "Examples:\n"
      "  shardplan allocate examples/buffers.csv --capacity 16KiB -o offsets.csv\n"
      "  shardplan allocate plan.json --rank 3 --alignment 512");
  command.callback([&common, options] { run_allocate(common, *options); });
}

void add_place(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "place", "Shard embedding tables", common);
  const auto options = std::make_shared<PlaceOptions>();
  command.add_option("TABLES", options->file, "A file, or -")->type_name("")->required();
  const Section general{command, "Options"};
  general.add("-o,--output", "FILE", options->output, "Save the placement as JSON");
  general.add("--threads", "N", options->threads, "Search on N threads; the answer is the same");
  const Section job{command, "Job"};
  command.add_option("--cluster", options->cluster, "DEVICE:NODESxDEVICES_PER_NODE, or a file")
      ->type_name("CLUSTER")
      ->group(job.heading)
      ->required();
  job.add("--global-batch", "N", options->global_batch, "Samples a step")->required();
  job.add("--inter-node-gbps", "N", options->inter_node_gbps, "Gbit/s between nodes, per device");
  job.add("--memory-limit", "SIZE", options->memory_limit, "Per device, such as 70GiB");
  job.add("--headroom", "SHARE", options->headroom, "Memory left free without a limit (0.05)");
  job.add("--optimizer", "NAME", options->optimizer,
          "rowwise-adagrad (default), sgd, adagrad or adam");
  job.add("--precision", "NAME", options->precision, "Of weights: fp32 (default), fp16 or bf16");
  command.footer(
      R"(TABLES is a CSV file with the columns name, rows, dim and pooling_factor, and optionally
features, output, precision, sharding, tier and shards.

Examples:
  shardplan place tables.csv --cluster a100-80gb:2x8 --global-batch 65536 --memory-limit 64GiB)");
  command.callback([&common, options] { run_place(common, *options); });
}

void add_partition(CLI::App& app, CommonOptions& common) {
  CLI::App& command =
      add_command(app, "partition", "Split a graph's vertices over devices", common);
  const auto options = std::make_shared<PartitionOptions>();
  command
      .add_option("GRAPH", options->file, "An edge list or a METIS file, plain or gzipped; or -")
      ->type_name("")
      ->required();
  const Section general{command, "Options"};
  general.add("--parts", "K", options->parts, "How many parts")->required();
  general.add("--imbalance", "FRACTION", options->imbalance,
              "Of in-edges over the mean (0.03); if given, it is kept or the command fails");
  command.add_flag("--contiguous", options->contiguous, "Make each part one range of ids");
  general.add("-o,--output", "FILE", options->output, "Save each vertex's part, as CSV");
  const Section file{command, "File"};
  file.add("--format", "NAME", options->format, "edges or metis; by default told from the file");
  CLI::Option* const undirected =
      command.add_flag("--undirected", options->undirected, "Each row is an edge both ways");
  undirected->group(file.heading);
  command.add_flag("--reversed", options->reversed, "Each row has its target first")
      ->group(file.heading)
      ->excludes(undirected);
  const Section devices{command, "Cluster"};
  CLI::Option* const cluster = devices.add("--cluster", "CLUSTER", options->cluster,
                                           "Group the parts by node, and time an exchange");
  devices.add("--inter-node-gbps", "N", options->inter_node_gbps, "Per device")->needs(cluster);
  devices.add("--value-bytes", "N", options->value_bytes, "The size of a vertex's value (4)");
  const Section search{command, "Search"};
  search.add("--effort", "FACTOR", options->effort, "Scale its work (1)");
  search.add("--seed", "N", options->seed, "Of its random choices (0)");
  search.add("--threads", "N", options->threads, "Run on N threads; the answer is the same");
  command.footer(R"(Examples:
  shardplan partition roads.txt --parts 4 --undirected
  shardplan partition mesh.graph --parts 16 --cluster h100:2x8 --value-bytes 512 --json)");
  command.callback([&common, options] { run_partition(common, *options); });
}

}  // namespace

void add_placement_commands(CLI::App& app, CommonOptions& common) {
  add_allocate(app, common);
  add_place(app, common);
  add_partition(app, common);
}

}  // namespace shardplan::cli
