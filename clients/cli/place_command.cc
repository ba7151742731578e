#include "clients/cli/place_command.h"

namespace shardplan::cli {

void run_place(const CommonOptions&, const PlaceOptions&) {}

}  // namespace shardplan::cli
