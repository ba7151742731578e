#include "server/answer_cache.h"

#include <utility>

namespace shardplan {
namespace {

// The key twice, and the nodes of the list and the map.
constexpr size_t kBytesPerEntry = 320;

}  // namespace

std::shared_ptr<const Answer> AnswerCache::find(const std::string& key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, place->second);
  return place->second->answer;
}

void AnswerCache::add(const std::string& key, std::shared_ptr<const Answer> answer) {
  const size_t bytes = kBytesPerEntry + size_of(*answer);
  if (bytes > capacity_ || places_.contains(key)) return;
  while (bytes_ + bytes > capacity_) {
    bytes_ -= entries_.back().bytes;
    places_.erase(entries_.back().key);
    entries_.pop_back();
  }
  entries_.push_front({key, std::move(answer), bytes});
  places_.emplace(key, entries_.begin());
  bytes_ += bytes;
}

}  // namespace shardplan
