#include "clients/cli/allocate_command.h"

namespace shardplan::cli {

void run_allocate(const CommonOptions&, const AllocateOptions&) {}

}  // namespace shardplan::cli
