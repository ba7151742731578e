#include "clients/cli/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/text.h"
#include "server/server.h"

namespace shardplan::cli {
namespace {

namespace fs = std::filesystem;

using OpenFile = std::unique_ptr<FILE, int (*)(FILE*)>;

constexpr size_t kChunkBytes = 1 << 16;
constexpr size_t kLargestFile = kMaxMessageBytes - kChunkBytes;  // the rest of a request needs room

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

OpenFile open_file(const fs::path& path, const char* mode) {
  OpenFile file(std::fopen(path.c_str(), mode), std::fclose);
  require(file != nullptr);
  return file;
}

std::string read_all(FILE* file, const std::string& path) {
  std::string content;
  if (struct stat status{}; fstat(fileno(file), &status) == 0) {
    content.reserve(std::min<size_t>(status.st_size, kMaxMessageBytes));
  }
  std::array<char, kChunkBytes> chunk{};
  while (std::feof(file) == 0) {
    content.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file));
    require(std::ferror(file) == 0);
    if (content.size() > kLargestFile) {
      refuse("{} is over the limit of {}; a problem may be gzipped to fit", path,
             bytes_text(kMaxMessageBytes));
    }
  }
  return content;
}

void write_all(FILE* file, std::string_view content) {
  require(std::fwrite(content.data(), 1, content.size(), file) == content.size());
  require(std::fflush(file) == 0);
}

void replace_file(const fs::path& path, std::string_view content) {
  const fs::path draft = fmt::format("{}.{}.tmp", path.string(), getpid());
  const OpenFile file = open_file(draft, "wbx");
  try {
    write_all(file.get(), content);
    require(fsync(fileno(file.get())) == 0);
    fs::rename(draft, path);
  } catch (const std::system_error&) {
    fs::remove(draft);
    throw;
  }
}

bool is_one_file(const std::string& first, const std::string& second) {
  if (first == "-" || second == "-") return false;
  std::error_code unreadable;  // reading or writing says so
  const fs::path resolved = fs::weakly_canonical(fs::absolute(first, unreadable), unreadable);
  return !resolved.empty() &&
         resolved == fs::weakly_canonical(fs::absolute(second, unreadable), unreadable);
}

}  // namespace

std::string read_file(const std::string& path) {
  try {
    return path == "-" ? read_all(stdin, path) : read_all(open_file(path, "rb").get(), path);
  } catch (const std::system_error& error) {
    refuse("cannot read {}: {}", path, error.code().message());
  }
}

void check_outputs(const std::vector<NamedPath>& outputs, std::vector<NamedPath> inputs) {
  for (const NamedPath& output : outputs) {
    if (!output.path) continue;
    const std::string& path = *output.path;
    for (const NamedPath& other : inputs) {
      if (!is_one_file(other.path.value_or("-"), path)) continue;
      refuse("{} would overwrite {}, which is the file of {}", output.flag, path, other.flag);
    }
    inputs.push_back(output);
  }
}

void write_file(const std::string& path, std::string_view content) {
  if (path == "-") {
    print(content);
    return;
  }
  try {
    // A pipe or a device is written to, never replaced.
    if (fs::exists(path) && !fs::is_regular_file(path)) {
      write_all(open_file(path, "wb").get(), content);
    } else {
      replace_file(fs::weakly_canonical(path), content);
    }
  } catch (const std::system_error& error) {
    refuse("cannot write {}: {}", path, error.code().message());
  }
}

void print(std::string_view text) {
  try {
    write_all(stdout, text);
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot write to standard output");
  }
}

}  // namespace shardplan::cli
