// Cross-products of shifted columns at one instruction a product, and a measure of their error.
//
// A block's products are summed in doubles, and the blocks in pairs. While a block S is in the cache,
// S'(S v) is also summed, with far more care, to be compared with (S'S) v at the end.
#pragma once
#include "gram.hpp"

namespace ordinate {
namespace {

constexpr int kHeld = 4, kStreamed = kLanes == 4 ? 3 : 6, kCells = kHeld * kStreamed;
constexpr int kChain = 8;  // vectors of one column that are taken together
constexpr Index kGroup = kChain * kLanes;

// Visits the tiles that cover one triangle. A panel stays in the second cache, and kHeld columns in the first.
template <class Visit>
ORDINATE_INLINE void each_tile(Index columns, const Visit& visit) {
  Index at = 0;
  for (Index panel = 0; panel < columns; panel += kPanelColumns)
    for (Index i = panel; i < columns; i += kHeld)
      for (Index j = panel; j < smaller(smaller(panel + kPanelColumns, i + kHeld), columns); j += kStreamed)
        visit(i, j, at), at += kCells;
}

// Finds a column's extremes, and shifts and weighs it on its way to the block, where it may lie already.
template <bool Weighted>
void shift_column(const double* from, double* to, Index length, double shift, const double* roots, Vec& low,
                  Vec& high) {
  Vec lows[2] = {low, low}, highs[2] = {high, high};
  for (Index r = 0; r < length; r += kGroup) {
    ORDINATE_UNROLL for (int k = 0; k < kChain; ++k) {
      const Index at = r + k * kLanes;
      const Vec a = load(from + at);
      lows[k % 2] = least(lows[k % 2], a), highs[k % 2] = greatest(highs[k % 2], a);
      store(to + at, Weighted ? (a - splat(shift)) * load(roots + at) : a - splat(shift));
    }
  }
  low = least(lows[0], lows[1]), high = greatest(highs[0], highs[1]);
}

// Fills the block with shifted columns, and with zeros up to a whole group. `extremes` has two vectors a column.
void pack_shifted(const Rows& rows, Index first, Index count, const double* shift, double* block, double* roots,
                  double* extremes) {
  const Index length = round_up(count, kGroup);
  for (Index r = 0; rows.weights && r < count; ++r) roots[r] = sqrt(rows.weights[first + r]);
  for (const Piece* piece = rows.pieces; piece < rows.pieces + rows.n_pieces; ++piece) {
    const bool in_place = !piece->single && piece->row_stride == 1 && count == length;
    if (!in_place) pack(*piece, nullptr, first, count, block, 1, kPackedRows);
    for (Index j = 0; j < piece->columns; ++j, block += kPackedRows, extremes += 2 * kLanes) {
      const double* from = in_place ? static_cast<const double*>(piece->data) + first + j * piece->column_stride : block;
      Vec low = load(extremes), high = load(extremes + kLanes);
      for (Index r = count; r < length; ++r) block[r] = block[0];
      (rows.weights ? shift_column<true> : shift_column<false>)(from, block, length, *shift++, roots, low, high);
      for (Index r = count; r < length; ++r) block[r] = 0;
      store(extremes, low), store(extremes + kLanes, high);
    }
  }
}

// Adds S'(S v) to a vector of sums for each column. Its chains are so short that they err far less than a tile's.
void add_probed(const double* block, Index columns, Index length, const double* probe, Pairs sums) {
  for (Index r = 0; r < length; r += kGroup) {
    Vec u[kChain];
    ORDINATE_UNROLL for (int k = 0; k < kChain; ++k) u[k] = splat(0);
    for (Index j = 0; j < columns; ++j) {
      ORDINATE_UNROLL for (int k = 0; k < kChain; ++k)
        u[k] = mul_add(load(block + j * kPackedRows + r + k * kLanes), splat(probe[j]), u[k]);
    }
    for (Index j = 0; j < columns; ++j) {
      Vec chain = load(block + j * kPackedRows + r) * u[0];
      ORDINATE_UNROLL for (int k = 1; k < kChain; ++k)
        chain = mul_add(load(block + j * kPackedRows + r + k * kLanes), u[k], chain);
      const Pair<Vec> sum = two_sum(load(sums.hi + j * kLanes), chain);
      store(sums.hi + j * kLanes, sum.hi), store(sums.lo + j * kLanes, load(sums.lo + j * kLanes) + sum.lo);
    }
  }
}

// Inlined, it would have too few registers.
ORDINATE_APART void plain_tile(const double* held, const double* streamed, Index length, Pairs out,
                               Lookahead& next, Index pace) {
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
    Pair<Vec> parts = load(probe_sums, i * kLanes) * splat(-1);
    Pair<double> error = {0, 0};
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
  const auto taken = [&](Index size) { return (scratch += size) - size; };
  double *block = taken(wide * kPackedRows), *roots = taken(kPackedRows), *extremes = taken(2 * wide * kLanes);
  const Pairs probe_sums = {taken(wide * kLanes), taken(wide * kLanes)}, tiles = {taken(cells), taken(cells)};
  for (Index j = 0; j < columns; ++j)
    store(extremes + 2 * j * kLanes, splat(job.low[j])), store(extremes + (2 * j + 1) * kLanes, splat(job.high[j]));
  // The bytes asked for in each turn of a tile, so that the next block arrives evenly over this one.
  const Index pace = smaller(128, 1 + 40 * kLanes * kCells / columns);
  for (Index first = 0; first < rows.count; first += kBlockRows) {
    const Index count = smaller(kBlockRows, rows.count - first), length = round_up(count, kGroup);
    Lookahead next = {rows, first + count, smaller(kBlockRows, rows.count - first - count)};
    pack_shifted(rows, first, count, job.shift, block, roots, extremes);
    add_probed(block, columns, length, job.probe, probe_sums);
    each_tile(columns, [&](Index i, Index j, Index at) {
      // Each tile of a panel asks for its share of the next held columns, which may lie in the third cache.
      constexpr Index share = kHeld * kPackedRows * kStreamed / kPanelColumns;
      const double* later = block + (i + kHeld) * kPackedRows + j % kPanelColumns / kStreamed * share;
      for (Index k = 0; columns > kPanelColumns && k < share; k += 8) ORDINATE_PREFETCH(later + k);
      plain_tile(block + i * kPackedRows, block + j * kPackedRows, length, shifted(tiles, at), next, pace);
    });
  }
  for (Index j = 0; j < columns; ++j)
    for (const double* lane = extremes + 2 * j * kLanes; lane < extremes + (2 * j + 1) * kLanes; ++lane)
      job.low[j] = fmin(job.low[j], lane[0]), job.high[j] = fmax(job.high[j], lane[kLanes]);
  finish(job, columns, tiles, probe_sums, {block, block + wide});
}

}  // namespace
}  // namespace ordinate
