// Cholesky in pairs, one column at a time, regressing each column on those kept before it.
#pragma once
#include "vector.hpp"

namespace ordinate {
namespace {

Pair<double> divide(Pair<double> a, Pair<double> b) {
  const double q = a.hi / b.hi;
  return two_sum(q, (a + -(b * q)).hi / b.hi);
}

Pair<double> square_root(Pair<double> a) {
  const double root = sqrt(a.hi);
  return two_sum(root, (a + -two_product(root, root)).hi / (2 * root));
}

Pair<double> dot(Pairs a, Pairs b, Index n) {
  Pair<double> sum = {0, 0};
  Index k = 0;
  if (n >= 4 * kLanes) {
    Pair<Vec> parts[4] = {splat(sum), splat(sum), splat(sum), splat(sum)};
    for (; k + 4 * kLanes <= n; k += 4 * kLanes) {
      ORDINATE_UNROLL for (int i = 0; i < 4; ++i)
        parts[i] = parts[i] + load(a, k + i * kLanes) * load(b, k + i * kLanes);
    }
    for (; k + kLanes <= n; k += kLanes) parts[0] = parts[0] + load(a, k) * load(b, k);
    const Pair<Vec> all = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    double hi[kLanes], lo[kLanes];
    store(hi, all.hi), store(lo, all.lo);
    for (int half = kLanes / 2; half > 0; half /= 2)
      for (int i = 0; i < half; ++i) add_to(Pairs{hi, lo}, i, Pair<double>{hi[i + half], lo[i + half]});
    sum = {hi[0], lo[0]};
  }
  for (; k < n; ++k) sum = sum + get(a, k) * get(b, k);
  return sum;
}

// Row j of the factor solves L l = g. This finds l[begin..end), which needs those rows to be finished.
void extend_row(const Elimination& e, Index j, Index begin, Index end) {
  const Index m = e.size;
  const Pairs l = shifted(e.factor, j * m);
  for (Index k = begin; k < end; ++k) {
    if (!e.kept[k]) continue;
    const Pairs row = shifted(e.factor, k * m);
    const Pair<double> product = {e.gram_hi[j * m + k], e.gram_lo[j * m + k]};
    put(l, k, divide(product + -dot(row, l, k), get(row, k)));
  }
}

// The slopes solve L' b = l, and l'l is what they explain.
void finish_row(const Elimination& e, Index j) {
  const Index m = e.size;
  const Pairs l = shifted(e.factor, j * m), b = shifted(e.slopes, j * m);
  for (Index k = 0; k < j; ++k) put(b, k, get(l, k));
  Index rank = 0;
  double reach = e.norms[j];
  for (Index k = j - 1; k >= 0; --k) {
    if (!e.kept[k]) continue;
    const Pairs row = shifted(e.factor, k * m);
    const Pair<double> slope = divide(get(b, k), get(row, k));
    put(b, k, slope);
    reach += fabs(slope.hi) * e.norms[k], ++rank;
    Index i = 0;
    for (; i + kLanes <= k; i += kLanes) add_to(b, i, splat(-slope) * load(row, i));
    for (; i < k; ++i) add_to(b, i, -slope * get(row, i));
  }
  const Pair<double> rest = Pair<double>{e.gram_hi[j * m + j], e.gram_lo[j * m + j]} + -dot(l, l, j);
  put(e.residual, j, rest);
  e.kept[j] = j < e.n_design && rank < e.max_rank && rest.hi > 0 && sqrt(rest.hi) > e.tolerance * reach;
  if (e.kept[j]) put(l, j, square_root(rest));
}

}  // namespace
}  // namespace ordinate
