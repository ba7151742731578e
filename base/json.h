// Reading JSON that people type.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace shardplan {

constexpr int kMaxJsonDepth = 64;
constexpr int64_t kMaxJsonValues = 1 << 24;  // each takes up to a hundred bytes once parsed

// Accepts a byte-order mark, any line endings and comments. Throws BadInput for a syntax error
// (with its line), a key given twice (with its place), or a document past those limits.
nlohmann::json parse_json(std::string_view text, const std::stop_token& stop = {});

// A value and its place in a document. Every reader throws BadInput that names both:
//
//   JsonField::parse(R"({"mesh": {"size": 0}})").at("mesh").at("size").integer(1, 8);
//   // mesh.size must be an integer from 1 to 8, not 0
class JsonField {
 public:
  static JsonField parse(std::string_view text, const std::stop_token& stop = {});
  static JsonField of(nlohmann::json document);

  // An object's members. One that is null counts as absent.
  std::optional<JsonField> find(std::string_view key) const;
  JsonField at(std::string_view key) const;
  bool is_null(std::string_view key) const;  // present, and null

  // In alphabetical order, without remarks.
  std::vector<std::string> keys() const;

  // The object's key that looks like a misspelling of `key`, if `key` itself is absent.
  std::optional<std::string> misspelling_of(std::string_view key) const;

  // Refuses a misspelling of a `known` key, with a suggestion. Any other key is extra, unless it is
  // a remark: "comment", "description", or one that starts with "_", "$", "#" or "/".
  void expect_keys(std::span<const std::string> known) const;

  // Adds a warning if expect_keys has met extra keys anywhere in the document.
  void warn_of_extra_keys(std::vector<std::string>& warnings) const;

  std::vector<JsonField> items() const;
  int64_t integer(int64_t least, int64_t most) const;  // 8.0 and 1e3 are integers too
  double number(double least, double most) const;
  bool boolean() const;
  std::string text() const;
  bool is_text() const;
  bool is_off() const;  // false, zero, or an empty list or object

  // "layers[2].size"
  const std::string& path() const { return path_; }

  // Throws "PATH must be EXPECTED, not VALUE".
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  struct Document;

  JsonField(std::shared_ptr<Document> document, const nlohmann::json& value, std::string path);

  const nlohmann::json& object() const;
  std::string path_to(std::string_view key) const;

  std::shared_ptr<Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace shardplan
