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

// Row j of the factor solves L l = g. For rows [first, last), this finds l[begin..end).
void extend_rows(const Elimination& e, Index first, Index last, Index begin, Index end) {
  const Index m = e.size;
  for (Index k = begin; k < end; ++k) {
    const Pairs row = shifted(e.factor, k * m);
    for (Index j = first; j < last; ++j) {
      const Pairs l = shifted(e.factor, j * m);
      const Pair<double> product = {e.gram_hi[j * m + k], e.gram_lo[j * m + k]};
      put(l, k, e.kept[k] ? divide(product + -dot(row, l, k), get(row, k)) : Pair<double>{0, 0});
    }
  }
}

// l'l is what the earlier columns explain. Column j is kept if what is left is more than rounding of `reach`.
void judge_row(const Elimination& e, Index j, double reach) {
  const Pairs l = shifted(e.factor, j * e.size);
  const Index at = j * e.size + j;
  const Pair<double> rest = Pair<double>{e.gram_hi[at], e.gram_lo[at]} + -dot(l, l, j);
  Index rank = 0;
  for (Index k = 0; k < j; ++k) rank += e.kept[k];
  put(e.residual, j, rest);
  e.kept[j] = j < e.n_design && rank < e.max_rank && rest.hi > 0 && sqrt(rest.hi) > e.tolerance * reach;
  put(l, j, e.kept[j] ? square_root(rest) : Pair<double>{0, 0});
}

// The slopes of rows [first, last) solve L' b = l.
void find_slopes(const Elimination& e, Index first, Index last) {
  const Index m = e.size;
  for (Index j = first; j < last; ++j)
    for (Index k = 0; k < j; ++k) put(e.slopes, j * m + k, get(e.factor, j * m + k));
  for (Index k = last - 2; k >= 0; --k) {
    if (!e.kept[k]) continue;
    const Pairs row = shifted(e.factor, k * m);
    for (Index j = first > k ? first : k + 1; j < last; ++j) {
      const Pairs b = shifted(e.slopes, j * m);
      const Pair<double> slope = divide(get(b, k), get(row, k));
      put(b, k, slope);
      Index i = 0;
      for (; i + kLanes <= k; i += kLanes) add_to(b, i, splat(-slope) * load(row, i));
      for (; i < k; ++i) add_to(b, i, -slope * get(row, i));
    }
  }
}

}  // namespace
}  // namespace ordinate
