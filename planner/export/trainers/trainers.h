// Plans for the frameworks that bring their own decoders, and are told degrees and not layouts.
// Both throw NoSolution, naming the part. No text of the user's reaches what they write.
#pragma once

#include "planner/export/export.h"

namespace shardplan {

// One line of flags for Megatron-LM's pretrain_gpt.py, quoted for a POSIX shell.
Export export_megatron(const Plan& plan);

// A Python module, whose `configure` lays the plan over a torchtitan recipe.
Export export_torchtitan(const Plan& plan);

}  // namespace shardplan
