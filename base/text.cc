#include "base/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "base/spelling.h"

namespace shardplan {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split_text(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  if (trim(text).empty()) return pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(trim(text.substr(0, end)));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(trim(text));
  return pieces;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_bytes(std::string_view text) {
  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= 1024;
    for (const char* const ending : {"b", "i", "ib"}) units[prefix + ending] = scale;
  }
  text = trim(text);
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const auto unit = units.find(lower_case(trim(text.substr(end - text.data()))));
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  const double bytes = amount * unit->second;
  if (bytes >= 0 && bytes < 0x1p63) return std::llround(bytes);
  return std::nullopt;
}

bool matches_glob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 120;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string suggestion(std::string_view wrong, std::span<const std::string> known) {
  constexpr size_t kLongestName = 200;
  const std::string typed = lower_case(wrong.substr(0, kLongestName));
  const std::string* nearest = nullptr;
  size_t least = std::min<size_t>(2, typed.size() / 2) + 1;
  for (const std::string& name : known) {
    const size_t distance = edit_distance(typed, lower_case(name));
    if (distance >= least) continue;
    least = distance;
    nearest = &name;
  }
  if (nearest != nullptr) return fmt::format("did you mean {}?", in_quotes(*nearest));
  return fmt::format("choose from {}", fmt::join(known, ", "));
}

std::string counted(int64_t number, std::string_view one, std::string_view many) {
  if (number == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", number, one) : fmt::format("{} {}", number, many);
}

std::string shape_text(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string bytes_text(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB"};
  constexpr double kUnitRatio = 1024;
  auto amount = static_cast<double>(bytes);
  if (amount < kUnitRatio) return fmt::format("{} B", bytes);
  size_t unit = 0;
  for (amount /= kUnitRatio; amount >= kUnitRatio && unit + 1 < kUnits.size(); ++unit) {
    amount /= kUnitRatio;
  }
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

}  // namespace shardplan
