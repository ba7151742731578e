#include "clients/cli/partition_command.h"

namespace shardplan::cli {

void run_partition(const CommonOptions&, const PartitionOptions&) {}

}  // namespace shardplan::cli
