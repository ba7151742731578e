// shardplan: the list of commands, and the exit status.
#include <iostream>
#include <sstream>

#include "base/errors.h"
#include "base/printable.h"
#include "clients/cli/flags.h"
#include "clients/cli/why_not_words.h"
#include "server/flag_errors.h"

namespace shardplan::cli {
namespace {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kBadInput = 2, kNoSolution = 3 };

void run_command(int argc, char** argv) {
  constexpr size_t kHelpIndent = 34;
  CLI::App app("Plans how to split a model over a cluster for training.", "shardplan");
  app.get_formatter()->column_width(kHelpIndent);
  app.set_version_flag("--version", "shardplan " SHARDPLAN_VERSION);
  app.require_subcommand(0, 1);
  CommonOptions common;
  add_planning_commands(app, common);
  add_size(app, common);
  add_explain(app, common);
  add_saved_plan_commands(app, common);
  add_calibrate(app, common);
  add_solve(app, common);
  add_placement_commands(app, common);
  add_query_commands(app, common);
  app.footer(R"(Example:
  shardplan plan config.json --cluster h100:2x8 --global-batch 64 --seq-len 8192

`shardplan COMMAND --help` lists a command's flags.
Exit status: 0 done, 2 bad input, 3 no solution, 1 anything else.)");
  if (parse_command_line(app, argc, argv) && app.get_subcommands().empty()) {
    refuse("give a command; shardplan --help lists them");
  }
}

int complain(const std::exception& error, ExitStatus status) {
  std::istringstream lines(std::string("shardplan: ") + error.what());
  for (std::string line; std::getline(lines, line);) std::cerr << printable(line) << '\n';
  return status;
}

}  // namespace
}  // namespace shardplan::cli

int main(int argc, char** argv) {
  namespace cli = shardplan::cli;
  try {
    std::vector<std::string> words = cli::with_pins_as_flags({argv, argv + argc});
    std::vector<char*> pointers;
    pointers.reserve(words.size());
    for (std::string& word : words) pointers.push_back(word.data());
    cli::run_command(static_cast<int>(pointers.size()), pointers.data());
    return cli::kDone;
  } catch (const shardplan::BadInput& error) {
    return cli::complain(error, cli::kBadInput);
  } catch (const shardplan::NoSolution& error) {
    return cli::complain(error, cli::kNoSolution);
  } catch (const std::exception& error) {
    return cli::complain(error, cli::kFailed);
  }
}
