// What the flags and the environment say.
#pragma once

#include <optional>
#include <string>

#include "server/log_lines.h"
#include "server/server.h"

namespace shardplan {

struct ProgramSettings {
  ServerOptions server;
  int drain_seconds = 25;  // Kubernetes waits 30
  std::string metrics;     // an address, or empty for none
  LogFormat log_format = LogFormat::kPlain;
};

// Nothing once it has printed the help or the version. Throws BadInput.
std::optional<ProgramSettings> read_settings(int argc, char** argv, const std::string& version);

}  // namespace shardplan
