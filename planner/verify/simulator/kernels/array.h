// Dense arrays of doubles, with NumPy's arithmetic.
//
// A damaged plan hands a kernel shards that do not go together, so everything here checks its
// shapes and throws BadInput. Any length may be zero.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace shardplan::numeric {

struct Array {
  Shape shape;
  std::vector<double> values;  // row major
  bool operator==(const Array&) const = default;
};

using Arrays = std::vector<Array>;
using Indices = std::vector<int64_t>;

// A part of an array: for each dimension, the indices along it, in any order.
using Region = std::vector<Indices>;

// An index, or an offset, that names no element.
constexpr int64_t kOutside = -1;

Indices indices_below(int64_t length);
Region whole_region(const Shape& shape);
Shape region_shape(const Region& region);

// Where each element of the region lies among the values of an array of this shape.
Indices offsets_of(const Region& region, const Shape& shape);

Array filled(Shape shape, double value = 0);
Array scalar(double value);
void expect_shape(const Array& array, const Shape& shape);

Array reshaped(Array array, Shape shape);
Array transposed(const Array& array, const Indices& order);
Indices inverse_of(const Indices& order);

// Copies a region out. An index beyond the array reads `outside`.
Array take(const Array& array, const Region& region, double outside = 0);
Array take_along(const Array& array, int dim, Indices indices, double outside = 0);

// The gradient of take: adds `part` into that region of `array`.
void add_into(Array& array, const Region& region, const Array& part);
void add_along(Array& array, int dim, Indices indices, const Array& part);

Array broadcast_to(Array array, const Shape& shape);

// The reverse of broadcasting from `shape`. The largest of nothing is the lowest finite number.
Array sum_to(Array array, const Shape& shape);
Array max_to(const Array& array, const Shape& shape);

// With a length of 1 in place of this dimension's: the shape of a statistic along it.
Shape collapsed(Shape shape, int dim);

// These broadcast.
Array operator+(Array a, Array b);
Array operator-(Array a, Array b);
Array operator*(Array a, Array b);
Array operator/(Array a, Array b);
Array maximum(Array a, Array b);
Array equal(Array a, Array b);  // ones and zeros

Array operator+(Array a, double b);
Array operator*(Array a, double b);
Array operator/(Array a, double b);

// Multiplies the last two dimensions. The others broadcast.
Array matmul(Array a, Array b, bool transpose_a = false, bool transpose_b = false);

template <typename Function>
Array mapped(Array array, Function function) {
  for (double& value : array.values) value = function(value);
  return array;
}

}  // namespace shardplan::numeric
