#include "server/program/metrics.h"

#include <utility>

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "base/errors.h"
#include "server/address.h"

namespace shardplan {
namespace {

// Reads the load when it is scraped.
class LoadMetrics final : public prometheus::Collectable {
 public:
  explicit LoadMetrics(std::function<ServerLoad()> load) : load_(std::move(load)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const auto family = [](const std::string& name, const std::string& help, int64_t value) {
      prometheus::ClientMetric metric;
      metric.counter.value = metric.gauge.value = static_cast<double>(value);
      const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter
                                                 : prometheus::MetricType::Gauge;
      return prometheus::MetricFamily{name, help, type, {metric}};
    };
    const ServerLoad load = load_();
    return {
        family("shardplan_tasks_started_total", "Tasks that the planning pool has begun",
               load.started_tasks),
        family("shardplan_tasks_running", "Tasks on the planning pool", load.running_tasks),
        family("shardplan_tasks_waiting", "Tasks in its queue", load.waiting_tasks),
        family("shardplan_calls_waiting", "Calls that wait for those tasks", load.waiting_calls),
        family("shardplan_cache_answers", "Answers in the cache", load.cached_answers),
        family("shardplan_cache_bytes", "The memory that they hold", load.cached_bytes)};
  }

 private:
  std::function<ServerLoad()> load_;
};

prometheus::Exposer exposer_at(const std::string& address) {
  check_address(address);
  if (is_unix_socket(address)) refuse("--metrics takes HOST:PORT, not {}", address);
  try {
    return prometheus::Exposer(address);
  } catch (const std::runtime_error&) {
    throw std::runtime_error(fmt::format(
        "cannot serve metrics on {}: the address is in use, or not one that this process may take",
        address));
  }
}

}  // namespace

struct CallMetrics::Families {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("shardplan_calls_total")
                                                       .Help("Calls that have ended")
                                                       .Register(*registry);
  prometheus::Family<prometheus::Histogram>& seconds =
      prometheus::BuildHistogram()
          .Name("shardplan_call_seconds")
          .Help("From a call's arrival to its answer")
          .Register(*registry);
  prometheus::Histogram::BucketBoundaries buckets = {0.001, 0.01, 0.1, 0.3, 1, 3, 10, 30, 100};
};

CallMetrics::CallMetrics() : families_(std::make_unique<Families>()) {}

CallMetrics::~CallMetrics() = default;

void CallMetrics::count(const CallRecord& call) const {
  prometheus::Labels labels = {{"method", std::string(call.method)}};
  families_->seconds.Add(labels, families_->buckets).Observe(call.seconds);
  labels.emplace("status", call.status);
  labels.emplace("origin", name_of(call.origin));
  families_->calls.Add(labels).Increment();
}

struct MetricsPage::Parts {
  std::string address;
  std::shared_ptr<LoadMetrics> load;
  prometheus::Exposer exposer = exposer_at(address);
};

MetricsPage::MetricsPage(const std::string& address, const CallMetrics& calls,
                         std::function<ServerLoad()> load)
    : parts_(new Parts{address, std::make_shared<LoadMetrics>(std::move(load))}) {
  parts_->exposer.RegisterCollectable(calls.families_->registry);
  parts_->exposer.RegisterCollectable(parts_->load);
}

MetricsPage::~MetricsPage() = default;

std::string MetricsPage::address() const {
  return with_port(parts_->address, parts_->exposer.GetListeningPorts().front());
}

}  // namespace shardplan
