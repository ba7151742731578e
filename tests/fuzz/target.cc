#include "tests/fuzz/target.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/errors.h"

namespace shardplan::fuzz {

void expect(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error(fmt::format("it is not true that {}", claim));
}

void must_accept(const std::function<void()>& read) {
  try {
    read();
  } catch (const BadInput& error) {
    throw std::logic_error(fmt::format("the product refuses its own output: {}", error.what()));
  }
}

void may_refuse(const std::function<void()>& read) {
  try {
    read();
  } catch (const BadInput& error) {
    expect(!std::string_view(error.what()).empty(), "a refusal gives its cause");
  } catch (const NoSolution& error) {
    expect(!std::string_view(error.what()).empty(), "a failure gives its cause");
  }
}

void briefly(const std::function<void(const std::stop_token&)>& work) {
  std::stop_source source;
  const std::jthread timer([&source](const std::stop_token& finished) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, finished, std::chrono::milliseconds(500),
                                           [] { return false; });
    source.request_stop();
  });
  work(source.get_token());
}

}  // namespace shardplan::fuzz
