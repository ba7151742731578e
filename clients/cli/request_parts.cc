#include "clients/cli/request_parts.h"

#include <filesystem>
#include <map>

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

std::string dtype_of(const std::string& precision) {
  const std::map<std::string, std::string> short_names = {
      {"bf16", "bfloat16"}, {"fp16", "float16"}, {"fp32", "float32"}, {"fp64", "float64"}};
  const auto found = short_names.find(lower_case(precision));
  return found == short_names.end() ? printable(precision) : found->second;
}

}  // namespace shardplan::cli
