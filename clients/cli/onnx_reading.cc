#include "clients/cli/onnx_reading.h"

#include <filesystem>
#include <string_view>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/printable.h"
#include "base/within.h"
#include "clients/cli/request_parts.h"
#include "server/onnx_weights.h"

namespace shardplan::cli {
namespace {

// A regular file's bytes, which are read only as they are touched; none for anything else.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path) {
    std::error_code irregular;
    const size_t size = std::filesystem::file_size(path, irregular);
    if (irregular || path == "-") return;
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    start_ = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (start_ != MAP_FAILED) bytes_ = {static_cast<const char*>(start_), size};
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (!bytes_.empty()) munmap(start_, bytes_.size());
  }

  std::string_view bytes() const { return bytes_; }

 private:
  void* start_ = nullptr;
  std::string_view bytes_;
};

}  // namespace

v1::File model_file_at(const std::string& path) {
  const MappedFile mapped(path);
  const bool is_mapped = is_onnx(mapped.bytes());
  v1::File file = is_mapped ? v1::File() : file_at(path);
  if (is_mapped) file.set_name(printable(path));
  if (const std::string_view model = is_mapped ? mapped.bytes() : file.content(); is_onnx(model)) {
    file.set_content(within(file.name(), [&] { return without_weights(model); }));
  }
  return file;
}

}  // namespace shardplan::cli
