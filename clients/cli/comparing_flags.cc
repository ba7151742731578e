// The flags of diff and reprice.
#include "clients/cli/flags.h"

namespace shardplan::cli {

void add_comparing_commands(CLI::App&, CommonOptions&) {}
void add_size(CLI::App&, CommonOptions&) {}

}  // namespace shardplan::cli
