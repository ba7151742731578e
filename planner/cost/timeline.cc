#include "planner/cost/timeline.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace shardplan {
namespace {

class Streams {
 public:
  explicit Streams(std::vector<StreamSpan>* record) : record_(record) {}

  // A block that needs `fetch` before it starts, and leaves `flush` to be sent after it.
  void run(double fetch, double work, double flush) {
    if (fetch > 0) send(StreamSpan::Kind::kFetch, visit_, last_start_, fetch);
    const double ready = fetch > 0 ? traffic_free_ : 0;
    send_unsent();
    last_start_ = std::max(compute_free_, ready);
    compute_free_ = last_start_ + work;
    note({StreamSpan::Kind::kWork, visit_++, last_start_, compute_free_});
    busy_ += work;
    unsent_ = flush;
  }

  Timeline finish() && {
    send_unsent();
    const double waited = std::max(0.0, std::max(compute_free_, traffic_free_) - busy_);
    return {busy_, waited, std::max(0.0, sent_ - waited)};
  }

 private:
  void note(const StreamSpan& span) {
    if (record_ != nullptr) record_->push_back(span);
  }

  void send(StreamSpan::Kind kind, int visit, double issued, double seconds) {
    const double begin = std::max(traffic_free_, issued);
    traffic_free_ = begin + seconds;
    note({kind, visit, begin, traffic_free_});
    sent_ += seconds;
  }

  void send_unsent() {
    if (unsent_ > 0) {
      send(StreamSpan::Kind::kFlush, visit_ - 1, compute_free_, std::exchange(unsent_, 0));
    }
  }

  std::vector<StreamSpan>* record_;
  int visit_ = 0;
  double compute_free_ = 0;
  double traffic_free_ = 0;
  double last_start_ = 0;
  double unsent_ = 0;  // it queues behind the next block's fetch, which was issued earlier
  double busy_ = 0;
  double sent_ = 0;
};

Timeline run_micro_batch(std::span<const TimedBlock> blocks, bool first, bool last,
                         std::vector<StreamSpan>* record = nullptr) {
  Streams streams(record);
  for (const TimedBlock& block : blocks) {
    const double fetch = block.traffic.gather + (first ? block.traffic.update : 0);
    for (int repeat = 0; repeat < block.repeats; ++repeat) streams.run(fetch, block.forward, 0);
  }
  for (const TimedBlock& block : std::views::reverse(blocks)) {
    const double flush = block.traffic.reduce + (last ? block.traffic.sync : 0);
    for (int repeat = 0; repeat < block.repeats; ++repeat) {
      streams.run(block.traffic.regather, block.backward, flush);
    }
  }
  return std::move(streams).finish();
}

}  // namespace

Timeline run_timeline(std::span<const TimedBlock> blocks, int64_t micro_batches, double overlap) {
  Timeline step;
  const auto add = [&](int64_t times, bool first, bool last) {
    const Timeline one = run_micro_batch(blocks, first, last);
    const auto scale = static_cast<double>(times);
    step.busy += scale * one.busy;
    step.exposed += scale * (one.exposed + ((1 - overlap) * one.hidden));
    step.hidden += scale * overlap * one.hidden;
  };
  add(1, true, micro_batches == 1);
  if (micro_batches > 2) add(micro_batches - 2, false, false);
  if (micro_batches > 1) add(1, false, true);
  return step;
}

std::vector<StreamSpan> stream_spans(std::span<const TimedBlock> blocks, bool first, bool last) {
  std::vector<StreamSpan> spans;
  run_micro_batch(blocks, first, last, &spans);
  return spans;
}

}  // namespace shardplan
