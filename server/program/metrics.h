// Prometheus metrics, over HTTP.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/call_record.h"

namespace shardplan {

class CallMetrics {
 public:
  CallMetrics();
  ~CallMetrics();

  // From any thread.
  void count(const CallRecord& call) const;

 private:
  friend class MetricsPage;
  struct Families;
  std::unique_ptr<Families> families_;
};

// Serves /metrics for as long as it lives.
class MetricsPage {
 public:
  // Throws BadInput unless the address is HOST:PORT, and another error if it is in use.
  MetricsPage(const std::string& address, const CallMetrics& calls,
              std::function<ServerLoad()> load);
  ~MetricsPage();

  // With the port that the system chose for port 0.
  std::string address() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardplan
