#include "planner/solver/contest_json.h"

#include <algorithm>
#include <new>
#include <optional>
#include <set>
#include <variant>

#include <simdjson.h>

#include "base/errors.h"
#include "base/text.h"
#include "planner/solver/gzip.h"

namespace shardplan::solver {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kJsonBlanks = " \t\r\n";

// simdjson reads a little past the end of its text.
simdjson::padded_string padded_buffer(size_t size) {
  simdjson::padded_string buffer(size);
  if (buffer.data() == nullptr) throw std::bad_alloc();
  std::fill_n(buffer.data() + size, simdjson::SIMDJSON_PADDING, ' ');
  return buffer;
}

simdjson::padded_string padded_text(std::string_view bytes, size_t most_bytes,
                                    const std::stop_token& stop) {
  const bool gzipped = is_gzip(bytes);
  const size_t expected = gzipped ? stated_size(bytes) : bytes.size();
  if (expected > most_bytes) {
    refuse("{} {}, past the limit of {}",
           gzipped ? "the gzip data is cut short, or else expands to" : "the text has",
           bytes_text(static_cast<int64_t>(expected)),
           bytes_text(static_cast<int64_t>(most_bytes)));
  }
  simdjson::padded_string text = padded_buffer(expected);
  if (!gzipped) {
    std::ranges::copy(bytes, text.data());
  } else if (const size_t size = gunzip(bytes, {text.data(), expected}, most_bytes, stop);
             size != expected) {
    text = padded_buffer(size);
    gunzip(bytes, {text.data(), size}, most_bytes, stop);
  }
  return text;
}

}  // namespace

class ContestJson::Cursor {
 public:
  Cursor(std::string_view bytes, size_t most_bytes, const std::stop_token& stop)
      : stop_(stop), buffer_(padded_text(bytes, most_bytes, stop)), text_(buffer_) {
    if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  }

  void document(std::initializer_list<Member> members) {
    start();
    ondemand::object root;
    const simdjson::error_code error = document_.get_object().get(root);
    if (error == simdjson::INCORRECT_TYPE) reject(location(), "must be a JSON object");
    if (error != simdjson::SUCCESS) {
      reject(text_.size(),
             "does not end with its closing }; it is cut short, or has text after it");
    }
    read_members(root, members);
    if (location() < text_.size()) reject(location(), "has text after its closing }");
  }

  void object(std::initializer_list<Member> members) {
    read_members(take(value_.get_object(), "an object"), members);
  }

  template <typename ReadItem>
  void list(const ReadItem& read_item) {
    throw_if_stopped(stop_);
    ondemand::array items = open_list();
    opened_list_.reset();
    size_t index = 0;
    steps_.emplace_back(index);
    for (const simdjson::simdjson_result<ondemand::value> item : items) {
      steps_.back() = index++;
      value_ = take(item);
      read_item();
      opened_list_.reset();
    }
    steps_.pop_back();
  }

  int64_t integer() {
    int64_t number = 0;
    if (value_.get_int64().get(number) != simdjson::SUCCESS) reject_value("a 64-bit integer");
    return number;
  }

  const std::vector<int64_t>& integers() {
    numbers_.clear();
    list([&] { numbers_.push_back(integer()); });
    return numbers_;
  }

  bool is_null() { return token() == "null"; }

  std::string_view list_text() {
    opened_list_ = open_list();
    const std::string_view text = take(opened_list_->raw_json());
    return text.substr(0, text.find_last_not_of(kJsonBlanks) + 1);
  }

  std::string path() const {
    std::string path;
    for (const std::variant<std::string_view, size_t>& step : steps_) {
      const auto* key = std::get_if<std::string_view>(&step);
      path += key != nullptr ? fmt::format("{}{}", path.empty() ? "" : ".", *key)
                             : fmt::format("[{}]", std::get<size_t>(step));
    }
    return path.empty() ? "the file" : path;
  }

 private:
  void start() {
    const size_t capacity = text_.size() + simdjson::SIMDJSON_PADDING;
    const simdjson::error_code error =
        parser_.iterate(text_.data(), text_.size(), capacity).get(document_);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (error == simdjson::EMPTY) refuse("the file is empty");
    if (error == simdjson::UTF8_ERROR) refuse("the file is neither gzip nor JSON in UTF-8");
    if (error == simdjson::UNCLOSED_STRING) {
      reject(text_.size(), "ends inside a string; it is cut short, or lacks a quote");
    }
    if (error != simdjson::SUCCESS) refuse("not valid JSON: {}", simdjson::error_message(error));
  }

  void read_members(ondemand::object object, std::initializer_list<Member> members) {
    std::set<std::string_view> seen;
    for (const simdjson::simdjson_result<ondemand::field> entry : object) {
      ondemand::field field = take(entry);
      const std::string_view key = take(field.unescaped_key());
      if (!seen.insert(key).second) reject(location(), "has the key " + in_quotes(key) + " twice");
      const auto* member = std::ranges::find(members, key, &Member::key);
      if (member == members.end()) continue;
      steps_.emplace_back(member->key);
      value_ = field.value();
      member->read();
      steps_.pop_back();
    }
    for (const Member& member : members) {
      if (member.required && !seen.contains(member.key)) {
        refuse("{} lacks the key {}", path(), in_quotes(member.key));
      }
    }
  }

  // From its start, even if list_text() has run over it.
  ondemand::array open_list() {
    if (!opened_list_) return take(value_.get_array(), "a list");
    take(opened_list_->reset());
    return *opened_list_;
  }

  template <typename Value>
  Value take(simdjson::simdjson_result<Value> result, std::string_view expected = "") {
    const simdjson::error_code error = result.error();
    if (error == simdjson::INCORRECT_TYPE && !expected.empty()) reject_value(expected);
    if (error != simdjson::SUCCESS) reject_syntax();
    return result.value_unsafe();
  }

  std::string_view token() {
    const std::string_view token = value_.raw_json_token();
    return token.substr(0, token.find_last_not_of(kJsonBlanks) + 1);
  }

  // Offsets are into the text.
  size_t location() {
    const char* place = nullptr;
    if (document_.current_location().get(place) != simdjson::SUCCESS) return text_.size();
    return place - text_.data();
  }

  [[noreturn]] void reject_syntax() {
    const size_t offset = location();
    reject(offset, offset < text_.size()
                       ? "is not valid JSON: a comma, colon, quote or bracket is missing or astray"
                       : "is never closed; the file is cut short, or lacks a bracket");
  }

  [[noreturn]] void reject_value(std::string_view expected) {
    reject(token().data() - text_.data(),
           fmt::format("must be {}, not {}", expected, in_quotes(token())));
  }

  [[noreturn]] void reject(size_t offset, std::string_view complaint) const {
    const std::string_view before = text_.substr(0, offset);
    const size_t line_start = before.rfind('\n') + 1;  // 0 on the first line
    refuse("line {}, column {}: {} {}", std::ranges::count(before, '\n') + 1,
           before.size() - line_start + 1, path(), complaint);
  }

  std::stop_token stop_;
  simdjson::padded_string buffer_;
  std::string_view text_;
  ondemand::parser parser_;
  ondemand::document document_;
  ondemand::value value_;
  std::optional<ondemand::array> opened_list_;
  std::vector<std::variant<std::string_view, size_t>> steps_;  // the keys and indices to `value_`
  std::vector<int64_t> numbers_;
};

ContestJson::ContestJson(std::string_view bytes, size_t most_bytes, const std::stop_token& stop)
    : cursor_(std::make_unique<Cursor>(bytes, most_bytes, stop)) {}

ContestJson::~ContestJson() = default;

void ContestJson::document(std::initializer_list<Member> members) { cursor_->document(members); }
void ContestJson::object(std::initializer_list<Member> members) { cursor_->object(members); }
void ContestJson::list(const std::function<void()>& read_item) { cursor_->list(read_item); }
int64_t ContestJson::integer() { return cursor_->integer(); }
const std::vector<int64_t>& ContestJson::integers() { return cursor_->integers(); }
bool ContestJson::is_null() { return cursor_->is_null(); }
std::string_view ContestJson::list_text() { return cursor_->list_text(); }
std::string ContestJson::path() const { return cursor_->path(); }

}  // namespace shardplan::solver
