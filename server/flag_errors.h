// Says what is wrong with a command line. Only a program's own flag file includes this.
#pragma once

#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {

// A misspelt flag comes first, since CLI11 would only complain that the right one is missing.
[[noreturn]] inline void refuse_command_line(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  const std::vector<std::string> strays = command.remaining();
  const std::string stray =
      strays.empty() ? "" : strays.front().substr(0, strays.front().find('='));
  std::vector<std::string> known;
  if (stray.starts_with("--")) {
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    refuse("unknown flag {}; {}", in_quotes(stray), suggestion(stray, known));
  }
  for (const CLI::App* other : command.get_subcommands({})) known.push_back(other->get_name());
  if (!stray.empty() && !known.empty())
    refuse("unknown command {}; {}", in_quotes(stray), suggestion(stray, known));
  refuse("{}; see --help", error.what());
}

}  // namespace shardplan
