#include "server/scheduler.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/arithmetic.h"
#include "base/text.h"

namespace shardplan {

// A task, from its first caller's arrival to its answer.
struct Scheduler::Flight {
  Task task;
  std::vector<std::shared_ptr<Caller>> callers;
  std::optional<Bytes> progress;  // the latest, for those who join
  std::stop_source stop;
};

Scheduler::Scheduler(const SchedulerLimits& limits) : limits_(limits), cache_(limits.cache_bytes) {
  threads_.reserve(limits.workers);
  for (int index = 0; index < limits.workers; ++index) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

void Scheduler::submit(Task task, const std::shared_ptr<Caller>& caller) {
  std::unique_lock lock(mutex_);
  if (const std::shared_ptr<const Answer> answer = cache_.find(task.key)) {
    lock.unlock();
    caller->on_answer(*answer, Origin::kCached);
  } else if (const auto joined = flights_.find(task.key); joined != flights_.end()) {
    joined->second->callers.push_back(caller);
    const std::optional<Bytes> progress = joined->second->progress;
    lock.unlock();
    if (progress) caller->on_progress(*progress);
  } else if (const std::string reason = reason_to_refuse(task); !reason.empty()) {
    lock.unlock();
    caller->on_queue_full(reason);
  } else {
    waiting_bytes_ += task.request_bytes;
    queue_.push_back(std::make_shared<Flight>(Flight{std::move(task), {caller}}));
    flights_.emplace(queue_.back()->task.key, queue_.back());
    queued_.notify_one();
  }
}

// Empty if there is room.
std::string Scheduler::reason_to_refuse(const Task& task) const {
  if (running_ + count(queue_) >= limits_.workers + limits_.waiting_tasks) {
    return fmt::format("its queue is full, at the limit of {}", limits_.waiting_tasks);
  }
  if (waiting_bytes_ + task.request_bytes > kMaxWaitingBytes) {
    return fmt::format("the requests in its queue would pass the limit of {}",
                       bytes_text(kMaxWaitingBytes));
  }
  return "";
}

bool Scheduler::leave(const std::string& key, const Caller& caller) {
  std::shared_ptr<Flight> flight;  // outlives the lock, as a large request is slow to free
  const std::scoped_lock lock(mutex_);
  const auto found = flights_.find(key);
  if (found == flights_.end()) return false;
  flight = found->second;
  const auto is_leaving = [&](const auto& other) { return other.get() == &caller; };
  if (std::erase_if(flight->callers, is_leaving) == 0) return false;
  if (flight->callers.empty()) {
    flights_.erase(found);
    if (queue_.remove(flight) > 0) waiting_bytes_ -= flight->task.request_bytes;
    flight->stop.request_stop();
  }
  return true;
}

ServerLoad Scheduler::load() const {
  const std::scoped_lock lock(mutex_);
  ServerLoad load{.running_tasks = running_,
                  .waiting_tasks = count(queue_),
                  .started_tasks = started_,
                  .cached_answers = static_cast<int64_t>(cache_.answers()),
                  .cached_bytes = static_cast<int64_t>(cache_.bytes())};
  for (const auto& [key, flight] : flights_) load.waiting_calls += count(flight->callers);
  return load;
}

void Scheduler::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    const std::shared_ptr<Flight> flight = std::move(queue_.front());
    queue_.pop_front();
    waiting_bytes_ -= flight->task.request_bytes;
    ++running_;
    ++started_;
    lock.unlock();
    fly(*flight);
  }
}

void Scheduler::fly(Flight& flight) {
  const ProgressSink report = [&](const Bytes& progress) {
    std::unique_lock lock(mutex_);
    flight.progress = progress;
    const std::vector<std::shared_ptr<Caller>> callers = flight.callers;
    lock.unlock();
    for (const auto& caller : callers) caller->on_progress(progress);
  };
  const auto answer = std::make_shared<const Answer>(
      answer_or_failure([&] { return flight.task.work(flight.stop.get_token(), report); }));

  std::unique_lock lock(mutex_);
  --running_;
  if (answer->is_repeatable) cache_.add(flight.task.key, answer);
  // If all have left, the key may be a newer flight's by now.
  if (!flight.callers.empty()) flights_.erase(flight.task.key);
  const std::vector<std::shared_ptr<Caller>> callers = std::move(flight.callers);
  lock.unlock();
  for (const auto& caller : callers) {
    caller->on_answer(*answer, caller == callers.front() ? Origin::kComputed : Origin::kShared);
  }
}

}  // namespace shardplan
