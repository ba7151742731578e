// The flags of explain.
#include "clients/cli/flags.h"

namespace shardplan::cli {

void add_explain(CLI::App&, CommonOptions&) {}

}  // namespace shardplan::cli
