#include "planner/solver/gzip.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>
#include <vector>

#define ZLIB_CONST
#include <zlib.h>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan::solver {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr int kGzipWindowBits = MAX_WBITS + 16;  // zlib's way to ask for gzip's header and trailer
constexpr int kZlibMemoryLevel = 8;              // its default
constexpr size_t kSizeFieldBytes = 4;
constexpr size_t kMostExpansion = 1032;  // of any deflated data

// Between looks at the stop token. It fits in the cache, where the checksum then finds it.
constexpr size_t kInflateStep = size_t{1} << 18;

using StreamEnd = std::unique_ptr<z_stream, int (*)(z_streamp)>;

z_stream stream_over(std::string_view input) {
  if (input.size() > std::numeric_limits<uInt>::max()) refuse("gzip takes less than 4 GiB at once");
  return {.next_in = reinterpret_cast<const Bytef*>(input.data()),
          .avail_in = static_cast<uInt>(input.size())};
}

// Counting all the way to the limit takes seconds. Only runs of one short string expand this much,
// so an eighth of the limit in those, at a pace for twice the limit, is evidence enough.
bool heads_past(size_t limit, size_t size, size_t consumed, size_t input_size) {
  constexpr size_t kExpansionOfRuns = 900;
  return size > limit / 8 && size > consumed * kExpansionOfRuns &&
         input_size * kExpansionOfRuns / 2 > limit;
}

void direct_output(z_stream& stream, std::span<char> output) {
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
}

}  // namespace

bool is_gzip(std::string_view bytes) { return bytes.starts_with(kGzipMagic); }

size_t stated_size(std::string_view gzipped) {
  if (gzipped.size() < kSizeFieldBytes) return 0;
  size_t size = 0;
  for (size_t back = 1; back <= kSizeFieldBytes; ++back) {
    size = (size << 8U) | static_cast<uint8_t>(gzipped[gzipped.size() - back]);
  }
  return size <= gzipped.size() * kMostExpansion ? size : 0;
}

size_t gunzip(std::string_view gzipped, std::span<char> text, size_t limit,
              const std::stop_token& stop) {
  z_stream stream = stream_over(gzipped);
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  const StreamEnd end(&stream, inflateEnd);
  std::vector<char> overflow(kInflateStep);
  size_t size = 0;
  while (true) {
    throw_if_stopped(stop);
    const std::span<char> output =
        size < text.size() ? text.subspan(size, std::min(kInflateStep, text.size() - size))
                           : std::span(overflow);
    direct_output(stream, output);
    const int status = inflate(&stream, Z_NO_FLUSH);
    size += output.size() - stream.avail_out;
    const size_t consumed = gzipped.size() - stream.avail_in;
    if (size > limit || heads_past(limit, size, consumed, gzipped.size())) {
      refuse("the gzip data {} past the limit of {}",
             size > limit ? "expands" : "is on course to expand",
             bytes_text(static_cast<int64_t>(limit)));
    }
    switch (status) {
      case Z_OK:
        break;
      case Z_STREAM_END:
        if (stream.avail_in == 0) return size;
        inflateReset(&stream);
        break;
      case Z_BUF_ERROR:
        refuse("the gzip data is cut short at byte {}, after {} bytes of text", consumed, size);
      case Z_MEM_ERROR:
        throw std::bad_alloc();
      default:
        refuse("the gzip data is damaged at or before byte {}: {}", consumed,
               stream.msg != nullptr ? stream.msg : zError(status));
    }
  }
}

std::string gzip(std::string_view text) {
  z_stream stream = stream_over(text);
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, kZlibMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamEnd end(&stream, deflateEnd);
  std::string gzipped(deflateBound(&stream, text.size()), '\0');
  direct_output(stream, gzipped);
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) refuse("the text is too large for gzip");
  gzipped.resize(stream.total_out);
  return gzipped;
}

}  // namespace shardplan::solver
