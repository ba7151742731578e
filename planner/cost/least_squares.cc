#include "planner/cost/least_squares.h"

#include <cmath>

#include <Eigen/Cholesky>
#include <Eigen/Core>

namespace shardplan {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double kOutlierResidual = 0.05;
constexpr double kLogReach = 14;
constexpr double kRidge = 1e-9;  // keeps an unknown that moves nothing where it is

// The residuals as a function of how far each unknown's logarithm has moved from the start.
struct LogModel {
  const Residuals& residuals;
  const std::vector<double>& start;

  std::vector<double> unknowns(const VectorXd& shift) const {
    std::vector<double> values = start;
    for (Eigen::Index i = 0; i < shift.size(); ++i) values[i] *= std::exp(shift[i]);
    return values;
  }

  VectorXd at(const VectorXd& shift) const {
    const std::vector<double> values = residuals(unknowns(shift));
    return VectorXd::Map(values.data(), std::ssize(values));
  }

  double loss(const VectorXd& shift) const {
    double sum = 0;
    const std::vector<double> values = residuals(unknowns(shift));
    for (const double value : values) sum += std::hypot(kOutlierResidual, value) - kOutlierResidual;
    return sum / static_cast<double>(values.size());
  }

  MatrixXd jacobian(const VectorXd& shift, Eigen::Index rows) const {
    constexpr double kNudge = 1e-4;
    MatrixXd slopes(rows, shift.size());
    for (Eigen::Index i = 0; i < shift.size(); ++i) {
      const VectorXd nudge = kNudge * VectorXd::Unit(shift.size(), i);
      slopes.col(i) = (at(shift + nudge) - at(shift - nudge)) / (2 * kNudge);
    }
    return slopes;
  }
};

VectorXd solve_normal_equations(const MatrixXd& slopes, const VectorXd& right_side) {
  MatrixXd normal = slopes.transpose().lazyProduct(slopes);
  normal.diagonal().array() += kRidge;
  return normal.ldlt().solve(right_side);
}

// One unknown at a time over a grid, since a slope is no guide on a flat stretch.
VectorXd scan_for_start(const LogModel& model) {
  constexpr int kSweeps = 2;
  constexpr int kStepsEachWay = 100;
  VectorXd best = VectorXd::Zero(std::ssize(model.start));
  double least = model.loss(best);
  for (Eigen::Index turn = 0; turn < kSweeps * best.size(); ++turn) {
    VectorXd trial = best;
    for (int step = -kStepsEachWay; step <= kStepsEachWay; ++step) {
      trial[turn % best.size()] = kLogReach * step / kStepsEachWay;
      const double loss = model.loss(trial);
      if (loss >= least) continue;
      least = loss;
      best = trial;
    }
  }
  return best;
}

// One reweighted Gauss-Newton step, halved until it helps. False if none does.
bool descend(const LogModel& model, VectorXd& shift) {
  constexpr int kHalvings = 20;
  VectorXd errors = model.at(shift);
  MatrixXd slopes = model.jacobian(shift, errors.size());
  for (Eigen::Index row = 0; row < errors.size(); ++row) {
    const double weight = 1 / std::sqrt(std::hypot(kOutlierResidual, errors[row]));
    errors[row] *= weight;
    slopes.row(row) *= weight;
  }
  VectorXd step = solve_normal_equations(slopes, slopes.transpose().lazyProduct(errors));
  const double loss = model.loss(shift);
  for (int halving = 0; halving < kHalvings; ++halving, step /= 2) {
    const VectorXd trial = (shift - step).cwiseMax(-kLogReach).cwiseMin(kLogReach);
    if (model.loss(trial) >= loss) continue;
    shift = trial;
    return true;
  }
  return false;
}

}  // namespace

LeastSquares solve_least_squares(const Residuals& residuals, const std::vector<double>& start) {
  constexpr int kMostSteps = 100;
  const LogModel model = {residuals, start};
  if (start.empty()) return {.loss = model.loss(VectorXd())};
  VectorXd shift = scan_for_start(model);
  for (int step = 0; step < kMostSteps && descend(model, shift);) ++step;

  LeastSquares solution = {.unknowns = model.unknowns(shift), .loss = model.loss(shift)};
  const MatrixXd slopes = model.jacobian(shift, model.at(shift).size());
  solution.leverage.reserve(start.size());
  for (Eigen::Index i = 0; i < shift.size(); ++i) {
    const double variance = solve_normal_equations(slopes, VectorXd::Unit(shift.size(), i))[i];
    solution.leverage.push_back(1 / std::sqrt(variance));
  }
  return solution;
}

}  // namespace shardplan
