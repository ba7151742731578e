#include "base/spelling.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "base/text.h"

namespace shardplan {
namespace {

std::string bare_letters(std::string_view key) {
  std::string letters = lower_case(key);
  std::erase_if(letters,
                [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  return letters;
}

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  // Three rows of the table of distances between prefixes.
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old = older;
  std::vector<size_t> row = older;
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), old[j] + 1, row[j - 1] + 1});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

bool is_same_word(std::string_view typed, std::string_view key) {
  return bare_letters(typed) == bare_letters(key);
}

bool is_near_miss(std::string_view typed, std::string_view key) {
  constexpr size_t kLongKey = 8;
  if (typed.size() > 2 * (key.size() + 1)) return false;  // spares a huge text the table
  const std::string wanted = bare_letters(key);
  return edit_distance(bare_letters(typed), wanted) <= (wanted.size() < kLongKey ? 1U : 2U);
}

}  // namespace shardplan
