#include "base/json.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/spelling.h"
#include "base/text.h"

namespace shardplan {
namespace {

using nlohmann::json;

// The middle of "... while parsing value - CAUSE; last read: 'RAW BYTES'".
std::string_view syntax_cause(const json::exception& error) {
  constexpr std::string_view kLead = " - ";
  const std::string_view message = error.what();
  const size_t lead = message.find(kLead);
  if (lead == std::string_view::npos) return "number out of range";
  const std::string_view cause = message.substr(lead + kLead.size());
  return cause.substr(0, cause.find("; last read"));
}

// Walks a document without building it, and throws if it is not JSON or is past a limit.
class FaultFinder final : public nlohmann::json_sax<json> {
 public:
  FaultFinder(std::string_view text, const std::stop_token& stop) : text_(text), stop_(stop) {}

  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& /*name*/) override { return true; }

  bool parse_error(size_t bytes_read, const std::string& /*token*/,
                   const json::exception& error) override {
    const auto line = 1 + std::ranges::count(text_.substr(0, bytes_read - 1), '\n');
    refuse("line {} is not JSON in UTF-8: {}", line, syntax_cause(error));
  }

  bool null() override { return tally(); }
  bool boolean(bool /*value*/) override { return tally(); }
  bool number_integer(int64_t /*value*/) override { return tally(); }
  bool number_unsigned(uint64_t /*value*/) override { return tally(); }
  bool number_float(double /*value*/, const std::string& /*token*/) override { return tally(); }
  bool string(std::string& /*value*/) override { return tally(); }
  bool binary(binary_t& /*value*/) override { return tally(); }

 private:
  bool tally() {
    if (++values_ > kMaxJsonValues) refuse("JSON is past the limit of {} values", kMaxJsonValues);
    throw_if_stopped(stop_);
    return true;
  }

  bool enter() {
    if (++depth_ > kMaxJsonDepth) refuse("JSON is nested more than {} deep", kMaxJsonDepth);
    return tally();
  }

  bool leave() {
    --depth_;
    return true;
  }

  std::string_view text_;
  const std::stop_token& stop_;
  int depth_ = 0;
  int64_t values_ = 0;
};

// Builds a document in which FaultFinder found nothing. The library's own builder cannot be
// stopped, and keeps the last of two equal keys.
class DocumentBuilder final : public nlohmann::json_sax<json> {
 public:
  DocumentBuilder(json& document, const std::stop_token& stop) : member_(&document), stop_(stop) {}

  bool start_object(size_t /*size*/) override { return enter(json::value_t::object); }
  bool start_array(size_t /*size*/) override { return enter(json::value_t::array); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    const auto [member, is_new] = open_.back().value->get_ref<json::object_t&>().try_emplace(name);
    if (!is_new) {
      refuse("the key {} is given twice{}", in_quotes(name),
             open_.size() > 1 ? " in " + in_quotes(open_path()) : "");
    }
    open_.back().key = member->first;
    member_ = &member->second;
    return true;
  }

  bool parse_error(size_t /*bytes_read*/, const std::string& /*token*/,
                   const json::exception& error) override {
    throw std::logic_error(error.what());
  }

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(int64_t value) override { return put(value); }
  bool number_unsigned(uint64_t value) override { return put(value); }
  bool number_float(double value, const std::string& /*token*/) override { return put(value); }
  bool string(std::string& value) override { return put(value); }
  bool binary(binary_t& value) override { return put(value); }

 private:
  struct Open {
    json* value = nullptr;
    std::string_view key;  // an object's latest
  };

  json& next_place() {
    throw_if_stopped(stop_);
    const bool in_list = !open_.empty() && open_.back().value->is_array();
    return in_list ? open_.back().value->emplace_back() : *member_;
  }

  bool put(json value) {
    next_place() = std::move(value);
    return true;
  }

  bool enter(json::value_t type) {
    json& place = next_place();
    place = json(type);
    open_.push_back({&place});
    return true;
  }

  bool leave() {
    open_.pop_back();
    return true;
  }

  // Of the innermost open value.
  std::string open_path() const {
    std::string path;
    for (const Open& outer : std::span(open_).first(open_.size() - 1)) {
      path += outer.value->is_array() ? fmt::format("[{}]", outer.value->size() - 1)
                                      : fmt::format("{}{}", path.empty() ? "" : ".", outer.key);
    }
    return path;
  }

  std::vector<Open> open_;
  json* member_;  // where the next value goes, unless it is in a list
  const std::stop_token& stop_;
};

std::string value_text(const json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "a list";
  return value.is_string() ? in_quotes(value.get<std::string>()) : value.dump();
}

std::optional<int64_t> exact_integer(const json& value) {
  if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>())) {
    return std::nullopt;
  }
  if (value.is_number_integer()) return value.get<int64_t>();
  // Integers just below the range are parsed as the real -2^63, so that one is refused too.
  const double real = value.is_number() ? value.get<double>() : NAN;
  if (real == std::trunc(real) && std::abs(real) < 0x1p63) return static_cast<int64_t>(real);
  return std::nullopt;
}

bool is_remark(std::string_view key) {
  return key == "comment" || key == "description" || key.find_first_of("_$#/") == 0;
}

}  // namespace

json parse_json(std::string_view text, const std::stop_token& stop) {
  constexpr bool kIgnoreComments = true;
  FaultFinder finder(text, stop);
  json::sax_parse(text, &finder, json::input_format_t::json, /*strict=*/true, kIgnoreComments);
  json document;
  DocumentBuilder builder(document, stop);
  json::sax_parse(text, &builder, json::input_format_t::json, /*strict=*/true, kIgnoreComments);
  return document;
}

struct JsonField::Document {
  static constexpr size_t kMostNamedKeys = 5;

  explicit Document(json value) : root(std::move(value)) {}

  json root;
  size_t extra_keys = 0;
  std::vector<std::string> first_extra_keys;  // their paths, in quotes
};

JsonField::JsonField(std::shared_ptr<Document> document, const json& value, std::string path)
    : document_(std::move(document)), value_(&value), path_(std::move(path)) {}

JsonField JsonField::parse(std::string_view text, const std::stop_token& stop) {
  return of(parse_json(text, stop));
}

JsonField JsonField::of(json document) {
  const auto shared = std::make_shared<Document>(std::move(document));
  return {shared, shared->root, ""};
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  const auto member = object().find(key);
  if (member == object().end() || member->is_null()) return std::nullopt;
  return JsonField(document_, *member, path_to(key));
}

JsonField JsonField::at(std::string_view key) const {
  std::optional<JsonField> member = find(key);
  if (!member) refuse("{} is missing", path_to(key));
  return std::move(*member);
}

bool JsonField::is_null(std::string_view key) const { return object().contains(key) && !find(key); }

bool JsonField::is_off() const { return *value_ == false || *value_ == 0 || value_->empty(); }

std::vector<std::string> JsonField::keys() const {
  std::vector<std::string> found;
  for (const auto& [key, member] : object().items()) {
    if (!is_remark(key)) found.push_back(key);
  }
  return found;
}

std::optional<std::string> JsonField::misspelling_of(std::string_view key) const {
  if (object().contains(key)) return std::nullopt;
  for (const auto& [typed, member] : object().items()) {
    if (!is_remark(typed) && is_near_miss(typed, key)) return typed;
  }
  return std::nullopt;
}

void JsonField::expect_keys(std::span<const std::string> known) const {
  for (const auto& [typed, member] : object().items()) {
    if (is_remark(typed) || std::ranges::find(known, typed) != known.end()) continue;
    for (const std::string& key : known) {
      // Beside the key itself, only another way to write it is a mistake: "notes" is not "nodes".
      if (object().contains(key) ? !is_same_word(typed, key) : !is_near_miss(typed, key)) continue;
      refuse("unknown key {}; did you mean {}?", in_quotes(path_to(typed)), in_quotes(key));
    }
    if (++document_->extra_keys <= Document::kMostNamedKeys) {
      document_->first_extra_keys.push_back(in_quotes(path_to(typed)));
    }
  }
}

void JsonField::warn_of_extra_keys(std::vector<std::string>& warnings) const {
  if (document_->extra_keys == 0) return;
  const size_t more = document_->extra_keys - document_->first_extra_keys.size();
  warnings.push_back(fmt::format("unknown keys are ignored: {}{}",
                                 fmt::join(document_->first_extra_keys, ", "),
                                 more == 0 ? "" : fmt::format(" and {} more", more)));
}

std::vector<JsonField> JsonField::items() const {
  if (!value_->is_array()) reject("a list");
  std::vector<JsonField> fields;
  fields.reserve(value_->size());
  for (const json& item : *value_) {
    fields.push_back({document_, item, fmt::format("{}[{}]", path_, fields.size())});
  }
  return fields;
}

int64_t JsonField::integer(int64_t least, int64_t most) const {
  const std::optional<int64_t> value = exact_integer(*value_);
  if (value && least <= *value && *value <= most) return *value;
  if (least == INT64_MIN && most == INT64_MAX) reject("an integer");
  reject(fmt::format("an integer from {} to {}", least, most));
}

double JsonField::number(double least, double most) const {
  const double value = value_->is_number() ? value_->get<double>() : NAN;
  if (least <= value && value <= most) return value;
  if (least == -DBL_MAX && most == DBL_MAX) reject("a number");
  reject(fmt::format("a number from {} to {}", least, most));
}

bool JsonField::boolean() const {
  if (!value_->is_boolean()) reject("true or false");
  return value_->get<bool>();
}

std::string JsonField::text() const {
  if (!is_text()) reject("text in quotes");
  return value_->get<std::string>();
}

bool JsonField::is_text() const { return value_->is_string(); }

void JsonField::reject(std::string_view expected) const {
  refuse("{} must be {}, not {}", path_.empty() ? "the JSON" : path_, expected,
         value_text(*value_));
}

const json& JsonField::object() const {
  if (!value_->is_object()) reject("an object");
  return *value_;
}

std::string JsonField::path_to(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

}  // namespace shardplan
