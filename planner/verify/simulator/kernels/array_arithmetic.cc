// The part of array.h that runs on Eigen.
#include <algorithm>

#include <Eigen/Core>

#include "base/errors.h"
#include "base/text.h"
#include "planner/verify/simulator/kernels/array.h"

namespace shardplan::numeric {
namespace {

using Flat = Eigen::Map<Eigen::ArrayXd>;
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Flat flat(Array& array) { return {array.values.data(), count(array.values)}; }

// Lengths that disagree are left for broadcast_to to refuse.
Shape common_shape(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (int back = 1; back <= count(b); ++back) {
    if (a.end()[-back] == 1) a.end()[-back] = b.end()[-back];
  }
  return a;
}

// `update` changes its first argument by its second.
template <typename Update>
Array combined(Array a, Array b, Update update) {
  if (a.shape != b.shape) {
    const Shape shape = common_shape(a.shape, b.shape);
    a = broadcast_to(std::move(a), shape);
    b = broadcast_to(std::move(b), shape);
  }
  update(flat(a), flat(b));
  return a;
}

Shape stack_of(const Array& array) { return {array.shape.begin(), array.shape.end() - 2}; }

Shape stacked(Shape stack, int64_t rows, int64_t columns) {
  stack.insert(stack.end(), {rows, columns});
  return stack;
}

// A stack of exactly these dimensions, with its matrices transposed if asked.
Array matrices(Array array, const Shape& stack, bool transpose) {
  if (transpose) {
    Indices order = indices_below(count(array.shape));
    std::swap(order.end()[-1], order.end()[-2]);
    array = transposed(array, order);
  }
  const Shape shape = stacked(stack, array.shape.end()[-2], array.shape.back());
  return broadcast_to(std::move(array), shape);
}

Eigen::Map<Matrix> matrix_at(Array& stack, int64_t index) {
  const int64_t rows = stack.shape.end()[-2];
  const int64_t columns = stack.shape.back();
  return {stack.values.data() + (index * rows * columns), rows, columns};
}

}  // namespace

Array operator+(Array a, Array b) {
  return combined(std::move(a), std::move(b), [](Flat x, const Flat& y) { x += y; });
}

Array operator-(Array a, Array b) {
  return combined(std::move(a), std::move(b), [](Flat x, const Flat& y) { x -= y; });
}

Array operator*(Array a, Array b) {
  return combined(std::move(a), std::move(b), [](Flat x, const Flat& y) { x *= y; });
}

Array operator/(Array a, Array b) {
  return combined(std::move(a), std::move(b), [](Flat x, const Flat& y) { x /= y; });
}

Array maximum(Array a, Array b) {
  return combined(std::move(a), std::move(b), [](Flat x, const Flat& y) { x = x.max(y); });
}

Array equal(Array a, Array b) {
  return combined(std::move(a), std::move(b),
                  [](Flat x, const Flat& y) { x = (x == y).cast<double>(); });
}

Array operator+(Array a, double b) {
  flat(a) += b;
  return a;
}

Array operator*(Array a, double b) {
  flat(a) *= b;
  return a;
}

Array operator/(Array a, double b) {
  flat(a) /= b;
  return a;
}

Array matmul(Array a, Array b, bool transpose_a, bool transpose_b) {
  const Shape stack = common_shape(stack_of(a), stack_of(b));
  a = matrices(std::move(a), stack, transpose_a);
  b = matrices(std::move(b), stack, transpose_b);
  if (a.shape.back() != b.shape.end()[-2]) {
    refuse("{} and {} do not multiply", shape_text(a.shape), shape_text(b.shape));
  }
  Array result = filled(stacked(stack, a.shape.end()[-2], b.shape.back()));
  const int64_t products = product(stack);
  for (int64_t index = 0; index < products; ++index) {
    matrix_at(result, index).noalias() = matrix_at(a, index) * matrix_at(b, index);
  }
  return result;
}

}  // namespace shardplan::numeric
