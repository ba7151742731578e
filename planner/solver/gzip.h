// Gzip, between buffers.
#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

namespace shardplan::solver {

bool is_gzip(std::string_view bytes);

// What the last member says of its size, as far as so many bytes can hold it. It is right for a
// whole file of one member below 4 GiB.
size_t stated_size(std::string_view gzipped);

// Expands every member, fills as much of `text` as that takes, and returns the whole size, which
// may be more. Throws BadInput if the data is cut, is damaged, expands past `limit`,
// or is plainly on course to.
size_t gunzip(std::string_view gzipped, std::span<char> text, size_t limit,
              const std::stop_token& stop = {});

std::string gzip(std::string_view text);

}  // namespace shardplan::solver
