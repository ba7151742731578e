#include "planner/placement/buffers/buffer_file.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"
#include "planner/placement/csv.h"

namespace shardplan {
namespace {

using BufferNumbers = std::unordered_map<std::string_view, int>;

void link_buffer(BufferProblem& problem, const BufferNumbers& numbers, const NamedBuffer& named,
                 int number) {
  const auto find = [&](std::string_view field, const std::string& id) {
    const auto found = numbers.find(id);
    if (found == numbers.end()) refuse("{} is {}, but no buffer has that id", field, in_quotes(id));
    if (found->second == number) refuse("{} names the buffer itself", field);
    return found->second;
  };
  Buffer& buffer = problem.buffers[number];
  if (!named.after.empty()) problem.adjacent.push_back({find("after", named.after), number});
  if (!named.alias_of.empty()) {
    buffer.alias = {find("alias_of", named.alias_of), named.alias_offset};
    check_alias(problem, buffer);
  } else if (named.alias_offset != 0) {
    refuse("it has an alias_offset, but no alias_of");
  }
}

// The first of these columns that has a cell in this row.
std::string_view filled_column(const CsvRow& row, std::initializer_list<std::string_view> names) {
  const auto* const found = std::ranges::find_if(names, [&](auto name) { return row.has(name); });
  return found == names.end() ? *names.begin() : *found;
}

// "3-5" or "0:64". The first number may have a sign.
std::optional<std::pair<int64_t, int64_t>> read_gap_pair(std::string_view text, char mark) {
  const size_t at = text.find(mark, 1);
  if (at == std::string_view::npos) return std::nullopt;
  const auto first = parse_integer(text.substr(0, at));
  const auto second = parse_integer(text.substr(at + 1));
  if (!first || !second || *second >= kLatestBufferTime) return std::nullopt;
  return std::pair(*first, *second);
}

std::vector<BufferGap> read_gaps(std::string_view cell, int64_t past_end) {
  std::vector<BufferGap> gaps;
  for (const std::string_view word : split_text(cell, ' ')) {
    if (word.empty()) continue;
    const size_t at = word.find('@');
    const auto time = read_gap_pair(word.substr(0, at), '-');
    const auto bytes =
        read_gap_pair(at == std::string_view::npos ? "0:0" : word.substr(at + 1), ':');
    if (!time || !bytes) {
      refuse("a gap is written as 3-5, or 3-5@0:64 if those bytes stay in use, not {}",
             in_quotes(word));
    }
    gaps.push_back({time->first, time->second + past_end, bytes->first, bytes->second});
  }
  std::ranges::stable_sort(gaps, {}, &BufferGap::lower);
  return gaps;
}

bool read_is_variable(const CsvRow& row) {
  if (!row.has("variable")) return false;
  const std::string word = lower_case(row.text("variable"));
  if (word.starts_with('0') || word.starts_with('1')) return row.integer("variable", 0, 1) == 1;
  if (word == "true" || word == "yes") return true;
  if (word == "false" || word == "no") return false;
  refuse("variable must be 1 or 0, true or false, or yes or no, not {}", in_quotes(word));
}

NamedBuffer read_buffer_row(const CsvRow& row) {
  NamedBuffer named = {.number = row.line()};
  Buffer& buffer = named.buffer;
  buffer.id = row.text(filled_column(row, {"id", "buffer", "buffer_id"}));
  buffer.is_variable = read_is_variable(row);
  const auto time = [&](std::string_view column) -> int64_t {
    if (buffer.is_variable && !row.has(column)) return 0;
    return row.integer(column, -kLatestBufferTime, kLatestBufferTime);
  };
  const std::string_view upper = filled_column(row, {"upper", "end"});
  const int64_t past_end = upper == "end" ? 1 : 0;
  buffer.lower = time(filled_column(row, {"lower", "begin", "start"}));
  buffer.upper = time(upper) + past_end;
  buffer.size = row.integer("size", 0, kMostBufferBytes);
  if (row.has("alignment")) buffer.alignment = row.integer("alignment", 1, kMostBufferAlignment);
  if (row.has("offset")) buffer.offset = row.integer("offset", 0, kMostBufferBytes);
  if (row.has("hint")) {
    // MiniMalloc writes -1 for none.
    if (const int64_t hint = row.integer("hint", -1, kMostBufferBytes); hint >= 0)
      buffer.hint = hint;
  }
  if (row.has("gaps")) buffer.gaps = read_gaps(row.text("gaps"), past_end);
  if (row.has("alias_of")) named.alias_of = row.text("alias_of");
  if (row.has("alias_offset"))
    named.alias_offset = row.integer("alias_offset", 0, kMostBufferBytes);
  if (row.has("after")) named.after = row.text("after");
  check_buffer(buffer);
  return named;
}

// A spreadsheet's last row may add up the others.
void refuse_buffer_total(const std::vector<NamedBuffer>& named) {
  if (named.size() < 3) return;
  const Buffer& last = named.back().buffer;
  const std::string id = lower_case(last.id);
  if (id.find("total") == std::string::npos && !id.starts_with("sum")) return;
  int64_t left = last.size;
  for (int at = 0; at + 1 < count(named) && left >= 0; ++at) left -= named[at].buffer.size;
  if (left != 0) return;
  refuse("line {}: {} is the sum of the rows above; remove it, or rename it if it is a buffer",
         named.back().number, in_quotes(last.id));
}

std::string gaps_cell(const Buffer& buffer) {
  std::string cell;
  for (const BufferGap& gap : buffer.gaps) {
    cell += fmt::format("{}{}-{}", cell.empty() ? "" : " ", gap.lower, gap.upper);
    if (gap.end > 0) cell += fmt::format("@{}:{}", gap.begin, gap.end);
  }
  return cell;
}

// It is left out if all of its cells are the usual one.
struct BufferColumn {
  std::string_view name;
  std::string_view usual;
  std::function<std::string(int)> cell;
};

}  // namespace

BufferProblem link_buffers(std::vector<NamedBuffer> named, std::string_view unit) {
  BufferProblem problem;
  problem.buffers.reserve(named.size());
  BufferNumbers numbers(named.size());
  const auto for_each = [&](const auto& visit) {
    for (int number = 0; number < count(named); ++number) {
      try {
        visit(number);
      } catch (const BadInput& error) {
        refuse("{} {}: {}", unit, named[number].number, error.what());
      }
    }
  };
  for_each([&](int number) {
    const Buffer& buffer = problem.buffers.emplace_back(std::move(named[number].buffer));
    if (buffer.id.empty()) refuse("id is missing");
    check_buffer(buffer);
    if (const auto [earlier, is_new] = numbers.emplace(buffer.id, number); !is_new) {
      refuse("the id {} is also that of {} {}", in_quotes(buffer.id), unit,
             named[earlier->second].number);
    }
  });
  for_each([&](int number) { link_buffer(problem, numbers, named[number], number); });
  return problem;
}

BufferProblem read_buffers(std::string_view text, std::vector<std::string>& warnings,
                           const std::stop_token& stop) {
  const CsvColumns columns = {
      .required = {"id|buffer|buffer_id", "lower|begin|start", "upper|end", "size"},
      .optional = {"alignment", "hint", "offset", "gaps", "alias_of", "alias_offset", "after",
                   "variable"}};
  std::vector<NamedBuffer> named;
  const auto add = [&](const CsvRow& row) {
    if (count(named) == kMostBuffers) refuse("the limit is {} buffers and gaps", kMostBuffers);
    named.push_back(read_buffer_row(row));
  };
  const std::vector<std::string> ignored = read_csv(text, columns, add, stop);
  warnings.insert(warnings.end(), ignored.begin(), ignored.end());
  refuse_buffer_total(named);
  return link_buffers(std::move(named), "line");
}

std::string write_buffers(const BufferProblem& problem, std::span<const int64_t> offsets) {
  const std::vector<Buffer>& buffers = problem.buffers;
  std::vector<int> before(buffers.size(), -1);
  for (const std::vector<int>& run : problem.adjacent) {
    for (int at = 1; at < count(run); ++at) before[run[at]] = run[at - 1];
  }
  const auto id_of = [&](int at) { return at < 0 ? "" : csv_cell(buffers[at].id); };
  const auto alias_of = [&](int at) { return buffers[at].alias.value_or(BufferAlias{-1, 0}); };
  std::vector<BufferColumn> columns = {
      {"alignment", "1", [&](int at) { return std::to_string(buffers[at].alignment); }},
      {"hint", "-1", [&](int at) { return std::to_string(buffers[at].hint.value_or(-1)); }},
      {"gaps", "", [&](int at) { return gaps_cell(buffers[at]); }},
      {"alias_of", "", [&](int at) { return id_of(alias_of(at).of); }},
      {"alias_offset", "0", [&](int at) { return std::to_string(alias_of(at).offset); }},
      {"after", "", [&](int at) { return id_of(before[at]); }},
      {"variable", "0", [&](int at) { return buffers[at].is_variable ? "1" : "0"; }}};
  std::erase_if(columns, [&](const BufferColumn& column) {
    int at = 0;
    while (at < count(buffers) && column.cell(at) == column.usual) ++at;
    return at == count(buffers);
  });

  std::string text = "id,lower,upper,size,";
  for (const BufferColumn& column : columns) text += fmt::format("{},", column.name);
  text += "offset\n";
  for (int at = 0; at < count(buffers); ++at) {
    const Buffer& buffer = buffers[at];
    text += fmt::format("{},{},{},{},", id_of(at), buffer.lower, buffer.upper, buffer.size);
    for (const BufferColumn& column : columns) text += column.cell(at) + ",";
    text += fmt::format("{}\n", offsets[at]);
  }
  return text;
}

}  // namespace shardplan
