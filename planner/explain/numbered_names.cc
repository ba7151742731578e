#include "planner/explain/numbered_names.h"

#include <algorithm>
#include <vector>

#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/text.h"

namespace shardplan {
namespace {

// Text and numbers in turn, beginning and ending with text, which may be empty.
using NamePieces = std::vector<std::string_view>;

NamePieces name_pieces(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  NamePieces pieces;
  while (!name.empty() || pieces.size() % 2 == 0) {
    const bool is_text = pieces.size() % 2 == 0;
    const size_t end = is_text ? name.find_first_of(kDigits) : name.find_first_not_of(kDigits);
    name.remove_prefix(pieces.emplace_back(name.substr(0, end)).size());
  }
  return pieces;
}

bool rises_by_one(const std::vector<NamePieces>& names, int place) {
  const auto leaps = [&](const NamePieces& before, const NamePieces& after) {
    return parse_integer(after[place]).value_or(0) - 1 != parse_integer(before[place]);
  };
  return std::ranges::adjacent_find(names, leaps) == names.end();
}

}  // namespace

std::string without_numbers(std::string_view name) {
  NamePieces pieces = name_pieces(name);
  for (size_t place = 1; place < pieces.size(); place += 2) pieces[place] = "0";
  return fmt::to_string(fmt::join(pieces, ""));
}

std::string name_for_all(std::span<const std::string_view> names) {
  std::vector<NamePieces> all(names.size());
  std::ranges::transform(names, all.begin(), name_pieces);
  std::vector<std::string> shared(all.front().begin(), all.front().end());
  std::vector<int> varying;
  for (int place = 1; place < count(shared); place += 2) {
    const auto differs = [&](const NamePieces& name) { return name[place] != shared[place]; };
    if (std::ranges::any_of(all, differs)) varying.push_back(place);
  }
  for (const int place : varying) {
    shared[place] = count(varying) == 1 && rises_by_one(all, place)
                        ? fmt::format("{{{}..{}}}", all.front()[place], all.back()[place])
                        : "*";
  }
  return fmt::to_string(fmt::join(shared, ""));
}

}  // namespace shardplan
