// One pass over a large JSON file of objects, lists and integers, on simdjson.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan::solver {

// It stands at one value, which a callback reads with one of the methods. Each throws BadInput with
// the path, line and column of a fault, and Cancelled once a stop is requested.
//
//   json.document({{"sizes", [&] { json.list([&] { sizes.push_back(json.integer()); }); }}});
class ContestJson {
 public:
  struct Member {
    std::string_view key;
    std::function<void()> read;
    bool required = true;
  };

  // Plain or gzipped, with or without a byte-order mark.
  ContestJson(std::string_view bytes, size_t most_bytes, const std::stop_token& stop);
  ~ContestJson();

  // Members come in any order. Other keys are passed over, and a key given twice is refused.
  void document(std::initializer_list<Member> members);
  void object(std::initializer_list<Member> members);

  void list(const std::function<void()>& read_item);
  int64_t integer();
  const std::vector<int64_t>& integers();  // valid until the next call

  // These two leave the value to be read. The text is unchecked, and lives as long as this object.
  bool is_null();
  std::string_view list_text();

  // "problem.edges.costs[17]"
  std::string path() const;

 private:
  class Cursor;
  std::unique_ptr<Cursor> cursor_;
};

}  // namespace shardplan::solver
