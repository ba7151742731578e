// Catch2 2 (Debian 12) and 3 (Debian 13, Ubuntu 24.04) behind one header.
#pragma once

#include <string>

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
inline auto mentions(const std::string& text) { return Catch::Matchers::ContainsSubstring(text); }
#else
#include <catch2/catch.hpp>
inline auto mentions(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif
