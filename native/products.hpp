// Rows times a sparse matrix or a vector.
#pragma once
#include "pack.hpp"

namespace ordinate {
namespace {

// out += left' W rows. With a category's indicators on the left, this is a sum for each level.
// `scratch` starts zeroed.
void scatter(const Rows& given, Sparse left, Pairs out, Index out_stride, double* scratch) {
  const Rows rows = given;  // a copy, which no store can be suspected of changing
  // Where the output has room, rows are padded with zeros to whole vectors.
  const Index dense = rows.n_dense, padded = smaller(round_up(dense, kLanes), out_stride);
  const bool only_adds = !left.values && !rows.weights;
  for (Index first = 0; first < rows.count; first += kScatterRows) {
    const Index end = smaller(first + kScatterRows, rows.count);
    for (Index e = left.starts[first]; e < left.starts[end]; ++e) {
      ORDINATE_PREFETCH(out.hi + left.indices[e] * out_stride);
      ORDINATE_PREFETCH(out.lo + left.indices[e] * out_stride);
    }
    if (padded < kLanes || end - first < kLanes) {
      pack(rows, nullptr, first, end - first, scratch, padded, 1);
    } else {  // columns are copied and turned in whole vectors
      double* by_column = scratch + kScatterRows * padded;
      pack(rows, nullptr, first, end - first, by_column, 1, kScatterRows);
      pack_transposed(by_column, kScatterRows, padded, end - first, scratch, padded);
    }
    Lookahead next = {given, end, smaller(kScatterRows, rows.count - end)};
    for (Index r = first; r < end; ++r) {
      const double* x = scratch + (r - first) * padded;
      for (Index asked = 0; asked < dense; asked += 48) next.ask(8);
      for (Index e = left.starts[r], last = left.starts[r + 1]; e < last; ++e) {
        const Pair<double> a = two_product(value_at(left, e), rows.weights ? rows.weights[r] : 1.0);
        const Pairs to = shifted(out, left.indices[e] * out_stride);
        Index j = 0;
        if (only_adds) for (; j + kLanes <= padded; j += kLanes) add_to(to, j, load(x + j));
        for (; j + kLanes <= padded; j += kLanes) add_to(to, j, splat(a) * load(x + j));
        for (; j < dense; ++j) add_to(to, j, a * x[j]);
        if (!rows.sparse.starts) continue;
        for (Index f = rows.sparse.starts[r]; f < rows.sparse.starts[r + 1]; ++f)
          add_to(to, dense + rows.sparse.indices[f], a * value_at(rows.sparse, f));
      }
    }
  }
}

// out = rows * coef. A row's result depends on that row alone, so batching cannot change a bit.
void combine(const Rows& rows, const double* coef_hi, const double* coef_lo, Pairs out, double* scratch) {
  for (Index first = 0; first < rows.count; first += kScatterRows) {
    const Index count = smaller(kScatterRows, rows.count - first);
    Lookahead next = {rows, first + count, smaller(kScatterRows, rows.count - first - count)};
    pack(rows, nullptr, first, count, scratch, 1, kScatterRows);
    double hi[kScatterRows], lo[kScatterRows];
    const Pairs sums = {hi, lo};
    for (Index r = 0; r < count; r += 4 * kLanes) {
      const Pair<Vec> zero = {splat(0), splat(0)};
      Pair<Vec> parts[4] = {zero, zero, zero, zero};
      for (Index j = 0; j < rows.n_dense; ++j) {
        const Pair<Vec> coef = {splat(coef_hi[j]), splat(coef_lo[j])};
        next.ask(kLanes / 2);
        ORDINATE_UNROLL for (int k = 0; k < 4; ++k)
          parts[k] = parts[k] + coef * load(scratch + j * kScatterRows + r + k * kLanes);
      }
      ORDINATE_UNROLL for (int k = 0; k < 4; ++k)
        store(hi + r + k * kLanes, parts[k].hi), store(lo + r + k * kLanes, parts[k].lo);
    }
    for (Index r = 0; r < count; ++r) {
      if (rows.sparse.starts) {
        for (Index e = rows.sparse.starts[first + r]; e < rows.sparse.starts[first + r + 1]; ++e) {
          const Index j = rows.n_dense + rows.sparse.indices[e];
          add_to(sums, r, Pair<double>{coef_hi[j], coef_lo[j]} * value_at(rows.sparse, e));
        }
      }
      put(out, first + r, get(sums, r));
    }
  }
}

// out += left' W right in plain doubles. A row of out has `width` columns.
void meet(Sparse left, Sparse right, Index count, const double* weights, double* __restrict out, Index width) {
  for (Index r = 0; r < count; ++r) {
    const Index first = right.starts[r], last = right.starts[r + 1];
    for (Index e = left.starts[r]; e < left.starts[r + 1]; ++e) {
      const double a = left.values[e] * weights[r];
      double* to = out + left.indices[e] * width;
      Index f = first;
      for (; f + 4 <= last; f += 4) {
        ORDINATE_UNROLL for (int k = 0; k < 4; ++k) to[right.indices[f + k]] += a * right.values[f + k];
      }
      for (; f < last; ++f) to[right.indices[f]] += a * right.values[f];
    }
  }
}

// out += B' diag(scales) B x in plain doubles, reading B once. x and out have kSandwichColumns columns.
void sandwich(Sparse b, Index count, const double* scales, const double* x, double* out) {
  constexpr Index k = kSandwichColumns;
  for (Index r = 0; r < count; ++r) {
    const Index first = b.starts[r], end = b.starts[r + 1];
    const double scale = scales[r];
    Four sum = {};
    for (Index e = first; e < end; ++e) sum = mul_add(value_at(b, e), load_four(x + b.indices[e] * k), sum);
    for (Index e = first; e < end; ++e) {
      double* to = out + b.indices[e] * k;
      store(to, mul_add(value_at(b, e) * scale, sum, load_four(to)));
    }
  }
}

}  // namespace
}  // namespace ordinate
