// The ways to write pins after --why-not.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardplan::cli {

constexpr std::string_view kWhyNotUsage =
    "--why-not takes the pins of `plan`, as in --why-not --tp 4 --zero 3, or --why-not "
    "--pin '*.q_proj.weight=tp,_'";

// A command line on which they are all flags of their own. Each of `--why-not '--tp 8 --zero 3'`,
// `--why-not tp=8,zero=3` and `--why-not tp 8 zero 3` comes to mean `--why-not --tp 8 --zero 3`.
// The program's name comes first. Throws BadInput if something else follows the flag.
std::vector<std::string> with_pins_as_flags(const std::vector<std::string>& arguments);

}  // namespace shardplan::cli
