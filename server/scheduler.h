// Runs work on a bounded pool, once for all who ask for it, and remembers the answers.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "server/answer_cache.h"
#include "server/call_record.h"

namespace shardplan {

// Is told on any thread, with no lock held. Nothing here may block or throw.
class Caller {
 public:
  virtual ~Caller() = default;

  // May still come just after the caller has left.
  virtual void on_progress(const Bytes& progress) = 0;
  // Exactly one of these two comes, unless the caller leaves first.
  virtual void on_answer(const Answer& answer, Origin origin) = 0;
  virtual void on_queue_full(const std::string& reason) = 0;
};

using ProgressSink = std::function<void(const Bytes& progress)>;

struct Task {
  std::string key;  // equal keys mean equal work
  size_t request_bytes = 0;
  std::function<Answer(const std::stop_token&, const ProgressSink&)> work;
};

struct SchedulerLimits {
  int workers = 1;
  int waiting_tasks = 0;
  size_t cache_bytes = 0;
};

// The requests of waiting tasks may hold this much together.
constexpr size_t kMaxWaitingBytes = size_t{1} << 30;

class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits);

  // Returns at once. The caller gets a cached answer, or joins an equal task, or else queues.
  void submit(Task task, const std::shared_ptr<Caller>& caller);

  // False if the answer is already on its way. A task stops when its last caller has left.
  bool leave(const std::string& key, const Caller& caller);

  ServerLoad load() const;

 private:
  struct Flight;

  std::string reason_to_refuse(const Task& task) const;
  void work(const std::stop_token& stop);
  void fly(Flight& flight);

  SchedulerLimits limits_;
  mutable std::mutex mutex_;  // guards all below, and the flights' callers and progress
  std::condition_variable_any queued_;
  AnswerCache cache_;
  std::unordered_map<std::string, std::shared_ptr<Flight>> flights_;  // that someone waits for
  std::list<std::shared_ptr<Flight>> queue_;
  size_t waiting_bytes_ = 0;
  int running_ = 0;
  int64_t started_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they end before the rest goes
};

}  // namespace shardplan
