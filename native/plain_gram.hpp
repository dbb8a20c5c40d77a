// Cross-products of shifted columns at one instruction a product, and a measure of their error.
//
// A block's products are summed in doubles, and the blocks in pairs. While a block S is in the cache,
// S'(S v) is also summed in pairs, to be compared with (S'S) v at the end.
#pragma once
#include "gram.hpp"

namespace ordinate {
namespace {

constexpr int kHeld = 4, kStreamed = kLanes == 4 ? 3 : 6, kCells = kHeld * kStreamed;
constexpr Index kGroup = 4 * kLanes;  // rows in a turn of the loops over one column

// Visits the tiles that cover one triangle. A panel stays in the second cache, and kHeld columns in the first.
template <class Visit>
ORDINATE_INLINE void each_tile(Index columns, const Visit& visit) {
  Index at = 0;
  for (Index panel = 0; panel < columns; panel += kPanelColumns)
    for (Index i = panel; i < columns; i += kHeld)
      for (Index j = panel; j < smaller(smaller(panel + kPanelColumns, i + kHeld), columns); j += kStreamed)
        visit(i, j, at), at += kCells;
}

// Finds a column's extremes, shifts and weighs it, and adds its share to the probe's column.
template <bool Weighted>
void shift_column(double* x, Index count, double shift, const double* roots, double probe, double* probed,
                  double& low, double& high) {
  const Index padded = round_up(count, kGroup);
  for (Index r = count; r < padded; ++r) x[r] = x[0];
  Vec lows[4], highs[4];
  ORDINATE_UNROLL for (int k = 0; k < 4; ++k) lows[k] = splat(low), highs[k] = splat(high);
  for (Index r = 0; r < padded; r += kGroup) {
    ORDINATE_UNROLL for (int k = 0; k < 4; ++k) {
      const Index at = r + k * kLanes;
      Vec a = load(x + at);
      lows[k] = least(lows[k], a), highs[k] = greatest(highs[k], a);
      a = a - splat(shift);
      if (Weighted) a = a * load(roots + at);
      store(x + at, a), store(probed + at, mul_add(a, splat(probe), load(probed + at)));
    }
  }
  for (Index r = count; r < padded; ++r) x[r] = probed[r] = 0;
  double lanes[2][kLanes];
  store(lanes[0], least(least(lows[0], lows[1]), least(lows[2], lows[3])));
  store(lanes[1], greatest(greatest(highs[0], highs[1]), greatest(highs[2], highs[3])));
  for (int k = 0; k < kLanes; ++k) {
    low = lanes[0][k] < low ? lanes[0][k] : low;
    high = lanes[1][k] > high ? lanes[1][k] : high;
  }
}

double norm_of(const double* x, Index length) {
  Vec squares[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (Index r = 0; r < length; r += kGroup) {
    ORDINATE_UNROLL for (int k = 0; k < 4; ++k)
      squares[k] = mul_add(load(x + r + k * kLanes), load(x + r + k * kLanes), squares[k]);
  }
  return sqrt(total((squares[0] + squares[1]) + (squares[2] + squares[3])));
}

// As a cell of `gram_tile`, given that no partial sum passes `bound`.
Pair<double> biased_dot(const double* a, const double* b, Index length, double bound) {
  const Vec bias = splat(bias_for(1.0001 * bound));
  Vec s[4] = {bias, bias, bias, bias}, c[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (Index r = 0; r < length; r += kGroup) {
    ORDINATE_UNROLL for (int k = 0; k < 4; ++k) {
      const Vec x = load(a + r + k * kLanes), y = load(b + r + k * kLanes), t = mul_add(x, y, s[k]);
      c[k] = c[k] + mul_add(x, y, s[k] - t), s[k] = t;
    }
  }
  return two_sum(total(((s[0] - bias) + (s[1] - bias)) + ((s[2] - bias) + (s[3] - bias))),
                 total((c[0] + c[1]) + (c[2] + c[3])));
}

void plain_tile(const double* held, const double* streamed, Index length, Pairs out, Lookahead& next, Index pace) {
  Vec s[kCells];
  ORDINATE_UNROLL for (int i = 0; i < kHeld; ++i) {
    ORDINATE_UNROLL for (int j = 0; j < kStreamed; ++j) s[i * kStreamed + j] = splat(0);
  }
  const auto add_rows_from = [&](Index r) ORDINATE_INLINE_LAMBDA {
    Vec b[kStreamed];
    ORDINATE_UNROLL for (int j = 0; j < kStreamed; ++j) b[j] = load(streamed + j * kPackedRows + r);
    ORDINATE_UNROLL for (int i = 0; i < kHeld; ++i) {
      Vec a = load(held + i * kPackedRows + r);
      ORDINATE_IN_REGISTERS(a.v, b[0].v);
      ORDINATE_UNROLL for (int j = 0; j < kStreamed; ++j) {
        Vec sum = mul_add(a, b[j], s[i * kStreamed + j]);
        ORDINATE_IN_REGISTERS(sum.v, a.v);
        s[i * kStreamed + j].v = sum.v;
      }
    }
  };
  for (int k = 0; k < kCells; k += 8) ORDINATE_PREFETCH(out.hi + k), ORDINATE_PREFETCH(out.lo + k);
  const char* ahead;
  const Index turns = next.claim(length / (2 * kLanes), pace, ahead);
  Index r = 0;
  for (Index turn = 0; turn < turns; ++turn, r += 2 * kLanes) {
    ORDINATE_PREFETCH(ahead + pace * turn), ORDINATE_PREFETCH(ahead + pace * turn + 64);
    add_rows_from(r), add_rows_from(r + kLanes);
  }
  for (; r < length; r += 2 * kLanes) add_rows_from(r), add_rows_from(r + kLanes);
  ORDINATE_UNROLL for (int group = 0; group < kCells / kLanes; ++group) {
    Vec lanes[kLanes];
    ORDINATE_UNROLL for (int k = 0; k < kLanes; ++k) lanes[k].v = s[group * kLanes + k].v;
    transpose(lanes);
    ORDINATE_UNROLL for (int half = kLanes / 2; half > 0; half /= 2) {
      ORDINATE_UNROLL for (int k = 0; k < half; ++k) lanes[k] = lanes[k] + lanes[k + half];
    }
    add_to(out, group * kLanes, lanes[0]);
  }
}

// Takes the shifted sums from their tiles, compares them with the probe's, and puts the shifts back.
void finish(const PlainGram& job, Index columns, Pairs tiles, Pairs probe_sums, Pairs halfway) {
  each_tile(columns, [&](Index i0, Index j0, Index at) {
    for (Index i = i0; i < smaller(i0 + kHeld, columns); ++i)
      for (Index j = j0; j < smaller(j0 + kStreamed, i + 1); ++j) {
        const Pair<double> sum = get(tiles, at + (i - i0) * kStreamed + j - j0);
        put(job.sums, i * columns + j, sum), put(job.sums, j * columns + i, sum);
      }
  });
  memcpy(job.shifted, job.sums.hi, sizeof(double) * columns * columns);
  // With m the shifted sums and W the weight, cell (i, j) gains shift_i·h_j + h_i·shift_j, for h = m + shift·W/2.
  for (Index j = 0; j < columns; ++j) put(halfway, j, get(job.sums, j) + get(job.sums, 0) * (job.shift[j] / 2));
  const auto unshift = [&](Index i, Index j, auto h_i, auto shift_i, auto h_j, auto shift_j) {
    add_to(job.sums, i * columns + j, h_j * shift_i + h_i * shift_j);
  };
  for (Index i = 0; i < columns; ++i) {
    Pair<Vec> parts = {splat(0), splat(0)};
    Pair<double> error = -get(probe_sums, i);
    Index j = 0;
    for (; j + kLanes <= columns; j += kLanes) {
      parts = parts + load(job.sums, i * columns + j) * load(job.probe + j);
      unshift(i, j, splat(get(halfway, i)), splat(job.shift[i]), load(halfway, j), load(job.shift + j));
    }
    for (; j < columns; ++j) {
      error = error + get(job.sums, i * columns + j) * job.probe[j];
      unshift(i, j, get(halfway, i), job.shift[i], get(halfway, j), job.shift[j]);
    }
    double hi[kLanes], lo[kLanes];
    store(hi, parts.hi), store(lo, parts.lo);
    for (int k = 0; k < kLanes; ++k) error = error + Pair<double>{hi[k], lo[k]};
    job.errors[i] = error.hi;
  }
}

// The first column is the ones. `scratch` starts zeroed.
void plain_gram(const Rows& rows, const PlainGram& job, double* scratch) {
  const Index columns = rows.n_dense, wide = columns + kPlainPad, cells = wide * (wide + kPlainPad) / 2;
  double *block = scratch, *roots = block + wide * kPackedRows, *probed = roots + kPackedRows;
  double* rest = probed + kPackedRows;
  const Pairs tiles = {rest, rest + cells}, probe_sums = {rest + 2 * cells, rest + 2 * cells + wide};
  // The bytes asked for in each turn of a tile, so that the next block arrives evenly over this one.
  const Index pace = smaller(128, 1 + 40 * kLanes * kCells / columns);
  for (Index first = 0; first < rows.count; first += kBlockRows) {
    const Index count = smaller(kBlockRows, rows.count - first), length = round_up(count, kGroup);
    Lookahead next = {rows, first + count, smaller(kBlockRows, rows.count - first - count)};
    pack(rows, nullptr, first, count, block, 1, kPackedRows);
    memset(probed, 0, sizeof(double) * length);
    for (Index r = 0; rows.weights && r < count; ++r) roots[r] = sqrt(rows.weights[first + r]);
    for (Index j = 0; j < columns; ++j)
      (rows.weights ? shift_column<true> : shift_column<false>)(
          block + j * kPackedRows, count, job.shift[j], roots, job.probe[j], probed, job.low[j], job.high[j]);
    const double reach = norm_of(block, length) * norm_of(probed, length);
    for (Index j = 0; j < columns; ++j) {
      const double most = fmax(job.high[j] - job.shift[j], job.shift[j] - job.low[j]);
      add_to(probe_sums, j, biased_dot(block + j * kPackedRows, probed, length, most * reach));
    }
    each_tile(columns, [&](Index i, Index j, Index at) {
      plain_tile(block + i * kPackedRows, block + j * kPackedRows, length, shifted(tiles, at), next, pace);
    });
  }
  finish(job, columns, tiles, probe_sums, shifted(probe_sums, 2 * wide));
}

}  // namespace
}  // namespace ordinate
