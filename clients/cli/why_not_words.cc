#include "clients/cli/why_not_words.h"

#include <algorithm>
#include <cctype>
#include <deque>
#include <utility>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan::cli {
namespace {

using Words = std::deque<std::string>;

constexpr std::string_view kWhyNot = "--why-not";
constexpr std::string_view kPinNameLetters = "abcdefghijklmnopqrstuvwxyz-_";

// At blanks, but not within quotes, as a shell would.
Words shell_words(std::string_view text) {
  Words words(1);
  char quote = 0;
  for (const char letter : text) {
    if (quote == 0 && (letter == '\'' || letter == '"')) {
      quote = letter;
    } else if (letter == quote) {
      quote = 0;
    } else if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) refuse("--why-not: a quote is not closed in {}", in_quotes(text));
  std::erase(words, "");
  return words;
}

// "tp", "--micro-batch" or "zero=3"
bool starts_with_name(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  return name.find_first_not_of("-_") != std::string_view::npos &&
         name.find_first_not_of(kPinNameLetters) == std::string_view::npos;
}

// Takes off a last comma, or one that another NAME=VALUE follows, and returns what follows it.
std::string cut_at_comma(std::string& word) {
  for (size_t at = word.find(','); at != std::string::npos; at = word.find(',', at + 1)) {
    std::string rest = word.substr(at + 1);
    const bool is_pin = starts_with_name(rest) && rest.find('=') != std::string::npos;
    if (!rest.empty() && !is_pin) continue;
    word.erase(at);
    return rest;
  }
  return "";
}

std::string as_flag(std::string word) {
  const size_t name_end = std::min(word.find('='), word.size());
  std::ranges::replace(word.begin(), word.begin() + static_cast<ptrdiff_t>(name_end), '_', '-');
  return "--" + word.substr(word.find_first_not_of('-'));
}

bool awaits_value(std::string_view flag) {
  return flag.find('=') == std::string_view::npos && !flag.ends_with("sequence-parallel");
}

// Moves one pin, with its value, from the front of `words` to the end of `flags`.
void move_pin(Words& words, std::vector<std::string>& flags) {
  const auto take = [&] {
    std::string word = std::move(words.front());
    words.pop_front();
    if (std::string rest = cut_at_comma(word); !rest.empty()) words.push_front(std::move(rest));
    return word;
  };
  flags.push_back(as_flag(take()));
  if (awaits_value(flags.back()) && !words.empty()) flags.push_back(take());
}

bool starts_with_pin(const Words& words) {
  if (words.empty()) return false;
  std::string first = words.front();
  cut_at_comma(first);
  return starts_with_name(first);
}

// A name with no value after it is the plan's file.
bool starts_with_bare_pin(const Words& words) {
  if (!starts_with_pin(words) || words.front().starts_with('-')) return false;
  return !awaits_value(words.front()) || (words.size() > 1 && !words[1].starts_with('-'));
}

// `words` are those after --why-not.
void move_pins(Words& words, std::vector<std::string>& flags) {
  if (words.empty()) refuse("{}", kWhyNotUsage);
  const std::string given = words.front();
  const Words inner = shell_words(given);
  words.pop_front();
  const size_t others = words.size();
  words.insert(words.begin(), inner.begin(), inner.end());
  do {
    if (!starts_with_pin(words)) refuse("{}; not {}", kWhyNotUsage, in_quotes(given));
    move_pin(words, flags);
  } while (words.size() > others);
  while (starts_with_bare_pin(words)) move_pin(words, flags);
}

}  // namespace

std::vector<std::string> with_pins_as_flags(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments[1] != "explain") return arguments;
  Words words(arguments.begin(), arguments.end());
  std::vector<std::string> flags;
  while (!words.empty()) {
    std::string& word = flags.emplace_back(std::move(words.front()));
    words.pop_front();
    if (word.starts_with(kWhyNot) && word[kWhyNot.size()] == '=') {
      words.push_front(word.substr(kWhyNot.size() + 1));
      word = kWhyNot;
    }
    if (word == kWhyNot) move_pins(words, flags);
  }
  return flags;
}

}  // namespace shardplan::cli
