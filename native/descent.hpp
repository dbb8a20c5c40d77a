// The two loops that cannot be written as array operations: LMS and coordinate descent.
#pragma once
#include "vector.hpp"

namespace ordinate {
namespace {

struct RowError { double error, reach; };

// A row's weighted error, and how much of it a step of rate one would remove.
ORDINATE_INLINE RowError row_error(const Lms& p, Index r) {
  const double* x = p.dense + r * p.n_dense;
  Vec fits = splat(0), reaches = splat(0);
  Index j = 0;
  for (; j + kLanes <= p.n_dense; j += kLanes) {
    const Vec z = load(x + j) - load(p.centre + j);
    fits = mul_add(z, load(p.theta + j), fits);
    reaches = mul_add(z * z, load(p.gain + j), reaches);
  }
  double fit = p.theta[p.n_columns], reach = p.gain[p.n_columns];
  for (; j < p.n_dense; ++j) {
    const double z = x[j] - p.centre[j];
    fit += z * p.theta[j], reach += z * z * p.gain[j];
  }
  if (p.sparse.starts) {
    for (Index e = p.sparse.starts[r]; e < p.sparse.starts[r + 1]; ++e) {
      const Index k = p.n_dense + p.sparse.indices[e];
      const double z = value_at(p.sparse, e);
      fit += z * p.theta[k], reach += z * z * p.gain[k];
    }
  }
  const double w = p.weights ? p.weights[r] : 1.0;
  return {w * (p.response[r] - (fit + total(fits))), w * (reach + total(reaches))};
}

// `lag` gathers time * change, from which the mean of all iterates follows without touching
// the columns that a sparse row lacks.
ORDINATE_INLINE void step_along(const Lms& p, Index r, double error, double rate, double time) {
  const auto step = [&](Index k, double z) {
    const double change = p.gain[k] * (rate * error * z - rate * p.decay[k] * p.theta[k]);
    p.theta[k] += change, p.lag[k] += time * change;
  };
  const double* x = p.dense + r * p.n_dense;
  const Vec pull = splat(rate * error), rates = splat(rate), times = splat(time);
  Index j = 0;
  for (; j + kLanes <= p.n_dense; j += kLanes) {
    const Vec theta = load(p.theta + j), z = load(x + j) - load(p.centre + j);
    const Vec change = load(p.gain + j) * mul_sub(pull, z, rates * load(p.decay + j) * theta);
    store(p.theta + j, theta + change);
    store(p.lag + j, mul_add(times, change, load(p.lag + j)));
  }
  for (; j < p.n_dense; ++j) step(j, x[j] - p.centre[j]);
  if (p.sparse.starts)
    for (Index e = p.sparse.starts[r]; e < p.sparse.starts[r + 1]; ++e)
      step(p.n_dense + p.sparse.indices[e], value_at(p.sparse, e));
  step(p.n_columns, 1.0);
}

// Takes rows order[0..count) in batches. `seen` rows came before, and `errors` holds one batch.
void lms(const Lms& problem, const Index* order, Index count, Index seen, double* errors) {
  const Lms p = problem;  // a copy, which no store through its pointers can change
  constexpr Index kAhead = 8;
  for (Index first = 0; first < count; first += p.batch) {
    const Index size = smaller(p.batch, count - first);
    double reach = 0;
    for (Index i = 0; i < size; ++i) {
      if (first + i + kAhead < count) {
        const Index later = order[first + i + kAhead];
        const double* x = p.dense + later * p.n_dense;
        for (Index j = 0; j < p.n_dense; j += 8) ORDINATE_PREFETCH(x + j);
        if (p.n_dense) ORDINATE_PREFETCH(x + p.n_dense - 1);  // a row seldom starts on a cache line
        if (p.weights) ORDINATE_PREFETCH(p.weights + later);
        ORDINATE_PREFETCH(p.response + later);
      }
      const RowError row = row_error(p, order[first + i]);
      errors[i] = row.error, reach += row.reach;
    }
    const double time = static_cast<double>(seen + first);
    double rate = p.rate / sqrt(1 + time / p.horizon);
    if (p.clip && rate * reach > 1) rate = 1 / reach;
    for (Index i = 0; i < size; ++i) step_along(p, order[first + i], errors[i], rate, time);
  }
}

// Minimises theta' G theta - 2 b' theta + sum(l1 |theta|) in bounds, keeping gradient = b - G theta.
// Stops once no sweep lowers the loss by `tolerance` in one coordinate, and returns the sweeps.
Index coordinate_descent(const double* gram, Index size, const double* l1, const double* lower,
                         const double* upper, double tolerance, Index max_sweeps, double* theta,
                         double* gradient) {
  for (Index sweep = 1; sweep <= max_sweeps; ++sweep) {
    double largest = 0;
    for (Index j = 0; j < size; ++j) {
      const double* row = gram + j * size;
      if (!(row[j] > 0)) continue;
      const double pull = gradient[j] + row[j] * theta[j], excess = fabs(pull) - l1[j] / 2;
      double next = excess > 0 ? copysign(excess, pull) / row[j] : 0;
      next = next < lower[j] ? lower[j] : next > upper[j] ? upper[j] : next;
      const double change = next - theta[j];
      if (change == 0) continue;
      theta[j] = next;
      for (Index k = 0; k < size; ++k) gradient[k] = mul_add(-change, row[k], gradient[k]);
      largest = change * change * row[j] > largest ? change * change * row[j] : largest;
    }
    if (largest <= tolerance) return sweep;
  }
  return max_sweeps;
}

}  // namespace
}  // namespace ordinate
