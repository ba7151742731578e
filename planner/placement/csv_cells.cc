// A row's cells as text and numbers.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include <simdjson.h>

#include "base/errors.h"
#include "base/text.h"
#include "planner/placement/csv.h"

namespace shardplan {
namespace {

// Besides the point and the comma: a blank, an apostrophe, and two spaces that do not break.
constexpr std::array<std::string_view, 4> kGroupMarks = {" ", "'", "\u00A0", "\u202F"};

bool is_digits(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char one) { return std::isdigit(one) != 0; });
}

// "1,048,576" without its marks; nothing unless they stand between groups of three.
std::optional<std::string> ungrouped(std::string_view text, std::string_view mark) {
  const size_t first = text.find(mark);
  if (first == 0 || first > 3 || text.starts_with('0') || !is_digits(text.substr(0, first)))
    return std::nullopt;
  std::string digits(text.substr(0, first));
  for (text.remove_prefix(first); !text.empty(); text.remove_prefix(mark.size() + 3)) {
    if (!text.starts_with(mark) || text.size() < mark.size() + 3) return std::nullopt;
    digits += text.substr(mark.size(), 3);
  }
  return is_digits(digits) ? std::optional(digits) : std::nullopt;
}

// The text as C reads numbers, taking `decimal_mark` for one and any other mark to group digits;
// empty if it has a point that does neither.
std::string in_c_locale(std::string_view text, char decimal_mark) {
  const size_t mark = std::min(text.find(decimal_mark), text.size());
  std::string whole(text.substr(0, mark));
  whole = ungrouped(whole, decimal_mark == '.' ? "," : ".").value_or(whole);
  for (const std::string_view other : kGroupMarks) whole = ungrouped(whole, other).value_or(whole);
  if (whole.find('.') != std::string::npos) return "";
  return mark == text.size() ? whole : whole + "." + std::string(text.substr(mark + 1));
}

std::optional<double> read_real(std::string_view cell, char decimal_mark) {
  const std::string text = in_c_locale(cell, decimal_mark);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// An exponent is not read, since a spreadsheet that writes one has dropped digits.
std::optional<int64_t> read_whole(std::string_view cell, char decimal_mark) {
  const std::string text = in_c_locale(cell, decimal_mark);
  const size_t point = std::min(text.find('.'), text.size());
  if (text.find_first_not_of('0', point + 1) != std::string::npos) return std::nullopt;
  return parse_integer(text.substr(0, point));
}

// A file with commas between its cells has decimal points. In another, "1,500" has two readings,
// until some number shows the file's mark.
template <typename Read>
auto read_number(std::string_view column, std::string_view cell, CsvRow::Sheet& sheet, Read read) {
  const auto with_point = read(cell, '.');
  if (sheet.separator == ',') return with_point;
  const auto with_comma = read(cell, ',');
  if (with_point == with_comma) return with_point;
  if (!with_point || !with_comma) {
    sheet.decimal_mark = with_point ? '.' : ',';
  } else if (sheet.decimal_mark == 0) {
    refuse(
        "{} is {}, which could be {} or {}; write it with no mark between thousands, or with "
        "another number of decimals",
        column, in_quotes(cell), *with_point, *with_comma);
  }
  return sheet.decimal_mark == '.' ? with_point : with_comma;
}

}  // namespace

std::string_view CsvRow::cell(std::string_view column) const {
  const auto place = std::ranges::find(sheet_.columns, column) - sheet_.columns.begin();
  const bool is_there = place < std::ssize(sheet_.columns) && place < std::ssize(cells_);
  return is_there ? std::string_view(cells_[place]) : std::string_view();
}

std::string CsvRow::text(std::string_view column) const {
  const std::string_view found = cell(column);
  const auto is_control = [](unsigned char one) { return std::iscntrl(one) != 0; };
  if (found.empty()) refuse("{} is missing", column);
  if (!simdjson::validate_utf8(found) || std::ranges::any_of(found, is_control)) {
    refuse("{} is {}, which has a control character or is not UTF-8", column, in_quotes(found));
  }
  return std::string(found);
}

int64_t CsvRow::integer(std::string_view column, int64_t least, int64_t most) const {
  const std::optional<int64_t> value = read_number(column, text(column), sheet_, read_whole);
  if (!value || *value < least || *value > most) {
    refuse("{} must be a whole number from {} to {}, written out, not {}", column, least, most,
           in_quotes(cell(column)));
  }
  return *value;
}

double CsvRow::number(std::string_view column, double least, double most) const {
  const std::optional<double> value = read_number(column, text(column), sheet_, read_real);
  if (value && least <= *value && *value <= most) return *value;
  refuse("{} must be a number from {:g} to {:g}, not {}", column, least, most,
         in_quotes(cell(column)));
}

}  // namespace shardplan
