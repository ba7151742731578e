#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "server/answer.h"

namespace shardplan {

// The answers used last, up to a number of bytes. Not safe to share between threads.
class AnswerCache {
 public:
  explicit AnswerCache(size_t capacity) : capacity_(capacity) {}

  // Null if there is none.
  std::shared_ptr<const Answer> find(const std::string& key);
  // An answer larger than the whole cache is not kept, and drives nothing out.
  void add(const std::string& key, std::shared_ptr<const Answer> answer);

  size_t bytes() const { return bytes_; }
  size_t answers() const { return entries_.size(); }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Answer> answer;
    size_t bytes = 0;
  };

  size_t capacity_;
  size_t bytes_ = 0;
  std::list<Entry> entries_;  // the last used first
  std::unordered_map<std::string, std::list<Entry>::iterator> places_;
};

}  // namespace shardplan
