// Says what is wrong with a command line. Only a program's own flag files include this.
#pragma once

#include <CLI/CLI.hpp>

namespace shardplan {

// Runs the callbacks of the flags and the command. False if it only printed the help or the
// version. Throws BadInput with the word at fault, and the nearest right one.
bool parse_command_line(CLI::App& app, int argc, char** argv);

// The same refusal, for an error of `app.parse`.
[[noreturn]] void refuse_command_line(const CLI::App& app, const CLI::ParseError& error);

}  // namespace shardplan
