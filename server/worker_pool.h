#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace shardplan {

// Runs tasks on its own threads, first come first served. Destruction waits for all of them.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);

  // Returns at once. A task must not throw.
  void submit(std::function<void()> task);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;  // last, so that they end before the rest goes
};

}  // namespace shardplan
