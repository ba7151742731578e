// Running the built programs as a user would.
#pragma once

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/scratch_folder.h"

namespace shardplan {

inline std::string example_path(const std::string& name) { return SHARDPLAN_EXAMPLES "/" + name; }

inline std::string text_in(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline int exit_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -WTERMSIG(wait_status);
}

// shardplan-server in a process of its own. Construction waits until it listens or has refused to.
class ServerProcess {
 public:
  explicit ServerProcess(const std::string& listen, const std::string& flags = "")
      : log_(popen(("echo $$; exec '" SHARDPLAN_BIN "/shardplan-server' --listen '" + listen +
                    "' " + flags + " 2>&1")
                       .c_str(),
                   "re")),
        id_(std::stoi(next_line())) {
    const std::string announcement = "listening on ";
    for (std::string line = next_line(); !line.empty(); line = next_line()) {
      const size_t place = line.find(announcement);
      if (place == std::string::npos) continue;
      address_ = line.substr(place + announcement.size());
      address_.pop_back();
      break;
    }
  }
  ServerProcess(const ServerProcess&) = delete;
  ~ServerProcess() {
    if (log_ != nullptr) end(SIGKILL);
  }

  // Empty if it refused.
  const std::string& address() const { return address_; }

  pid_t id() const { return id_; }

  // All that it has printed, once it has ended.
  const std::string& output() const { return output_; }

  // Sends a signal, or with 0 none, and gives the exit status.
  int end(int signal) {
    kill(id_, signal);
    while (!next_line().empty()) continue;
    return exit_status(pclose(std::exchange(log_, nullptr)));
  }

 private:
  std::string next_line() {
    if (log_ == nullptr) throw std::runtime_error("the log is not open");
    std::string line;
    for (int byte = 0; !line.ends_with('\n') && (byte = std::fgetc(log_)) != EOF;) {
      line.push_back(static_cast<char>(byte));
    }
    output_ += line;
    return line;
  }

  std::string output_;
  std::string address_;
  FILE* log_;
  pid_t id_;
};

}  // namespace shardplan
