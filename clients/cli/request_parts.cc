#include "clients/cli/request_parts.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/files.h"

namespace shardplan::cli {

v1::File file_at(const std::string& path) {
  v1::File file;
  file.set_name(path == "-" ? "standard input" : printable(path));
  file.set_content(read_file(path));
  return file;
}

v1::ClusterSource cluster_source(const std::string& text) {
  std::error_code unreadable;
  v1::ClusterSource source;
  if (text == "-" || text.ends_with(".json") || text.find('/') != std::string::npos ||
      std::filesystem::is_regular_file(text, unreadable)) {
    *source.mutable_file() = file_at(text);
  } else {
    source.set_preset(printable(text));
  }
  return source;
}

int64_t size_of_flag(const std::string& text, std::string_view flag) {
  const std::optional<int64_t> bytes = parse_bytes(text);
  if (!bytes) refuse("{} takes a size such as 70GiB, not {}", flag, in_quotes(text));
  return *bytes;
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double seconds_left(double limit, std::chrono::steady_clock::time_point start) {
  // Kept back for starting, printing and exiting; at most a tenth of the limit.
  constexpr double kClosingSeconds = 0.15;
  constexpr double kMostClosingShare = 0.1;
  if (std::isnan(limit) || limit < 0)
    refuse("--time-limit must be 0 or more seconds, not {}", limit);
  const double closing = std::min(kClosingSeconds, kMostClosingShare * limit);
  return std::max(0.0, limit - closing - seconds_since(start));
}

}  // namespace shardplan::cli
