// What the readers of graph files share.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/errors.h"

namespace shardplan::graphs {

inline bool is_blank(char one) { return one == ' ' || one == '\t'; }

// What a spreadsheet writes for a failed formula is a bad cell, and no comment.
inline bool is_comment(std::string_view text) {
  if (text.starts_with('%')) return true;
  if (!text.starts_with('#')) return false;
  const auto errors = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"};
  return std::ranges::none_of(errors, [&](const char* error) { return text.starts_with(error); });
}

// The lines that are not comments. Any line end will do.
class Lines {
 public:
  Lines(std::string_view text, std::stop_token stop) : rest_(text), stop_(std::move(stop)) {}

  int64_t number() const { return number_; }  // of the last one given, from 1

  std::optional<std::string_view> next() {
    while (!rest_.empty()) {
      throw_if_stopped(stop_);
      const auto end = static_cast<size_t>(
          std::ranges::find_if(rest_, [](char one) { return one == '\n' || one == '\r'; }) -
          rest_.begin());
      const std::string_view line = rest_.substr(0, end);
      rest_.remove_prefix(end);
      rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest_.size()));
      ++number_;
      const auto* first = std::ranges::find_if_not(line, is_blank);
      if (!is_comment({first, line.end()})) return line;
    }
    return std::nullopt;
  }

 private:
  std::string_view rest_;
  std::stop_token stop_;
  int64_t number_ = 0;
};

// Replaces `words` by the pieces between blanks.
inline void split_words(std::string_view line, std::vector<std::string_view>& words) {
  words.clear();
  for (const auto* end = line.begin();;) {
    const auto* begin = std::find_if_not(end, line.end(), is_blank);
    if (begin == line.end()) return;
    end = std::find_if(begin, line.end(), is_blank);
    words.emplace_back(begin, end);
  }
}

// "12", or "12.0" as a table of reals has it.
inline std::optional<uint64_t> parse_whole(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view tail = text.substr(end - text.data());
  if (error != std::errc() || !(tail.empty() || tail == ".0")) return std::nullopt;
  return value;
}

}  // namespace shardplan::graphs
