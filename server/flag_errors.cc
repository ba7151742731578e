#include "server/flag_errors.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/spelling.h"
#include "base/text.h"

namespace shardplan {
namespace {

using Words = std::vector<std::string>;

Words long_flags_of(const CLI::App& command) {
  Words flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

bool has_long_flag(const CLI::App& command, const std::string& flag) {
  return flag.starts_with("--") && command.get_option_no_throw(flag) != nullptr;
}

Words commands_with_flag(const CLI::App& app, const std::string& flag) {
  Words names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (has_long_flag(*command, flag)) names.push_back(command->get_name());
  }
  return names;
}

// "--dp" for "--dp=2", for "-dp", and for the dashes that a word processor makes of two hyphens.
// Nothing for a word that is no flag, as "-" and "-1" are not.
std::optional<std::string> as_long_flag(std::string_view word) {
  const size_t length = word.size();
  for (const std::string_view dash : {"\u2013", "\u2014", "-"}) {
    while (word.starts_with(dash)) word.remove_prefix(dash.size());
  }
  if (word.size() == length || word.empty() || (word[0] >= '0' && word[0] <= '9')) return {};
  return "--" + std::string(word.substr(0, word.find('=')));
}

// "--json=true" is a switch's other form. CLI11 would throw its own error for any other word.
void check_switch_word(const CLI::App& command, const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos) return;
  const CLI::Option* option = command.get_option_no_throw(word.substr(0, equals));
  if (option == nullptr || option->get_items_expected_min() > 0) return;
  const Words known = {"true", "false"};
  const std::string value = word.substr(equals + 1);
  if (std::ranges::find(known, lower_case(value)) != known.end()) return;
  refuse("{} cannot be {}; {}", word.substr(0, equals), in_quotes(value), suggestion(value, known));
}

// CLI11 would take "-output" for "-o utput", and the next flag for a value that was left out.
void check_flag_words(const CLI::App& command, const Words& words) {
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const std::string& word = words[i];
    const std::optional<std::string> flag = as_long_flag(word);
    if (!flag) continue;
    if (!word.starts_with(*flag) && has_long_flag(command, *flag)) {
      refuse("unknown flag {}; did you mean {}?", in_quotes(word), in_quotes(*flag));
    }
    check_switch_word(command, word);
    const CLI::Option* option = command.get_option_no_throw(word);
    if (option == nullptr || option->get_items_expected_min() == 0) continue;
    ++i;
    if (i == words.size() || has_long_flag(command, words[i].substr(0, words[i].find('=')))) {
      refuse("{} needs a value: {} {}", word, word, option->get_type_name());
    }
  }
}

// The nearest flag; or else the commands that have it, or the flags that it is a part of.
std::string hint_for_flag(const CLI::App& app, const CLI::App& command, const std::string& flag) {
  const Words known = long_flags_of(command);
  const Words owners = commands_with_flag(app, flag);
  const auto is_near = [&](const std::string& other) { return edit_distance(flag, other) == 1; };
  if (!owners.empty() && std::ranges::none_of(known, is_near)) {
    return fmt::format("it is a flag of {}", fmt::join(owners, ", "));
  }
  const auto is_slip = [&](const std::string& other) { return is_near_miss(flag, other); };
  if (std::ranges::any_of(known, is_slip)) return suggestion(flag, known);
  Words alike;
  for (const std::string& other : known) {
    if (other.find(flag.substr(2)) != std::string::npos || flag.starts_with(other)) {
      alike.push_back(in_quotes(other));
    }
  }
  if (alike.empty()) return suggestion(flag, known);
  return fmt::format("did you mean {}?", fmt::join(alike, " or "));
}

// For the first word that comes before any command, or in place of one.
[[noreturn]] void refuse_stray_before_command(const CLI::App& app, const std::string& stray) {
  const std::optional<std::string> flag = as_long_flag(stray);
  if (flag && !commands_with_flag(app, *flag).empty()) refuse("{} goes after the command", *flag);
  Words known;
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  std::ranges::copy(long_flags_of(app), std::back_inserter(known));
  refuse("unknown {} {}; {}", flag ? "flag" : "command", in_quotes(stray),
         suggestion(stray, known));
}

// The one that a command line names, if any.
const CLI::App* command_named_in(const CLI::App& app, const Words& words) {
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!words.empty() && command->get_name() == words.front()) return command;
  }
  return nullptr;
}

}  // namespace

bool parse_command_line(CLI::App& app, int argc, char** argv) {
  const Words words(argv + std::min(argc, 1), argv + argc);
  const CLI::App* command = command_named_in(app, words);
  check_flag_words(command != nullptr ? *command : app, words);
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  } catch (const CLI::ParseError& error) {
    refuse_command_line(app, error);
  }
}

// A stray word comes first, since CLI11 would only complain that the right one is missing.
void refuse_command_line(const CLI::App& app, const CLI::ParseError& error) {
  if (!app.get_subcommands({}).empty() && !app.remaining().empty()) {
    refuse_stray_before_command(app, app.remaining().front());
  }
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  const Words strays = command.remaining();
  for (const std::string& stray : strays) {
    if (const std::optional<std::string> flag = as_long_flag(stray)) {
      refuse("unknown flag {}; {}", in_quotes(stray.substr(0, stray.find('='))),
             hint_for_flag(app, command, *flag));
    }
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_items_expected_max() == 1 && option->count() > 1 &&
        option->get_multi_option_policy() == CLI::MultiOptionPolicy::Throw) {
      refuse("{} is given more than once", option->get_name());
    }
  }
  if (!strays.empty()) refuse("{} belongs to no flag; see --help", in_quotes(strays.front()));
  refuse("{}; see --help", error.what());
}

}  // namespace shardplan
