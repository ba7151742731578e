#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <initializer_list>

namespace shardplan {

// An axis's place in its device matrix, counted from the left.
using AxisId = int;

// A set of axes of one device matrix. It iterates in the matrix's order.
class AxisSet {
 public:
  struct Iterator {
    uint32_t remaining = 0;
    AxisId operator*() const { return std::countr_zero(remaining); }
    void operator++() { remaining &= remaining - 1; }
    bool operator==(const Iterator&) const = default;
  };

  AxisSet() = default;
  AxisSet(std::initializer_list<AxisId> axes) {
    for (const AxisId axis : axes) insert(axis);
  }

  void insert(AxisId axis) { bits_ |= 1U << axis; }
  bool contains(AxisId axis) const { return ((bits_ >> axis) & 1U) != 0; }
  bool includes(AxisSet other) const { return (other.bits_ & ~bits_) == 0; }
  bool empty() const { return bits_ == 0; }
  int size() const { return std::popcount(bits_); }
  uint32_t bits() const { return bits_; }
  Iterator begin() const { return {bits_}; }
  static Iterator end() { return {}; }

  AxisSet operator|(AxisSet other) const { return from_bits(bits_ | other.bits_); }
  AxisSet operator&(AxisSet other) const { return from_bits(bits_ & other.bits_); }
  AxisSet operator-(AxisSet other) const { return from_bits(bits_ & ~other.bits_); }
  AxisSet& operator|=(AxisSet other) { return *this = *this | other; }
  auto operator<=>(const AxisSet&) const = default;

  static AxisSet from_bits(uint32_t bits) {
    AxisSet set;
    set.bits_ = bits;
    return set;
  }

 private:
  uint32_t bits_ = 0;
};

}  // namespace shardplan
