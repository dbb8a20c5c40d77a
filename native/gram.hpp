// Cross-products of dense columns, in pairs, at four vector instructions a product.
//
// Each accumulator s starts at a bias so large that it never leaves its binade. Then
//     t = fma(a, b, s);  c += fma(a, b, s - t);  s = t
// has an exact s - t, so c gathers what s lost.
#pragma once
#include "pack.hpp"

namespace ordinate {
namespace {

constexpr Index kPanelColumns = 48;  // of a block, these stay in the second cache

struct PackedBlock {
  double *plain, *weighted_hi, *weighted_lo, *weights, *norms;
  Index length, columns;  // the length is an even number of vectors
};

// Six times the largest power of two not above `bound`: adding up to `bound` keeps the exponent.
ORDINATE_INLINE double bias_for(double bound) {
  std::uint64_t bits;
  memcpy(&bits, &bound, 8);
  bits &= 0x7ff0000000000000u;
  memcpy(&bound, &bits, 8);
  return 6 * bound;
}

// Finds a column's extremes and its weighted norm, and forms weight times column as exact pairs.
template <bool Weighted>
void prepare_column(const PackedBlock& block, Index j, Index count, double& low, double& high) {
  double* x = block.plain + j * kPackedRows;
  for (Index r = count; r < round_up(count, 2 * kLanes); ++r) x[r] = x[0];
  Vec lows[2] = {splat(low), splat(low)}, highs[2] = {splat(high), splat(high)};
  for (Index r = 0; r < count; r += 2 * kLanes) {
    ORDINATE_UNROLL for (int k = 0; k < 2; ++k) {
      const Vec a = load(x + r + k * kLanes);
      lows[k] = least(lows[k], a), highs[k] = greatest(highs[k], a);
    }
  }
  double lanes[2][kLanes];
  store(lanes[0], least(lows[0], lows[1])), store(lanes[1], greatest(highs[0], highs[1]));
  for (int k = 0; k < kLanes; ++k) {
    low = lanes[0][k] < low ? lanes[0][k] : low;
    high = lanes[1][k] > high ? lanes[1][k] : high;
  }

  const Index padded = round_up(count, 4 * kLanes);
  for (Index r = count; r < padded; ++r) x[r] = 0;
  Vec squares[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (Index r = 0; r < padded; r += 4 * kLanes) {
    ORDINATE_UNROLL for (int k = 0; k < 4; ++k) {
      const Index at = r + k * kLanes;
      Pair<Vec> a = {load(x + at), splat(0)};
      if (Weighted) {
        a = two_product(a.hi, load(block.weights + at));
        store(block.weighted_hi + j * kPackedRows + at, a.hi);
        store(block.weighted_lo + j * kPackedRows + at, a.lo);
      }
      squares[k] = mul_add(a.hi, load(x + at), squares[k]);
    }
  }
  // A little over, to cover the rounding of the norm itself.
  block.norms[j] = 1.0001 * sqrt(total((squares[0] + squares[1]) + (squares[2] + squares[3])));
}

template <bool Weighted>
void gram_tile(const PackedBlock& block, Index i0, Index j0, Pairs out, Index out_stride, Lookahead& next) {
  const double* left = (Weighted ? block.weighted_hi : block.plain) + i0 * kPackedRows;
  const double* left_lo = block.weighted_lo + i0 * kPackedRows;
  const double* right = block.plain + j0 * kPackedRows;
  double bias[kTileI][kTileJ];
  Vec s[kTileI][kTileJ], c[kTileI][kTileJ];
  ORDINATE_UNROLL for (int i = 0; i < kTileI; ++i) {
    ORDINATE_UNROLL for (int j = 0; j < kTileJ; ++j) {
      bias[i][j] = bias_for(block.norms[i0 + i] * block.norms[j0 + j]);
      s[i][j] = splat(bias[i][j]), c[i][j] = splat(0);
    }
  }
  const char* ahead;
  const Index turns = next.claim(block.length / (2 * kLanes), 128, ahead);

  const auto add_rows_from = [&](Index r) ORDINATE_INLINE_LAMBDA {
    Vec b[kTileJ];
    ORDINATE_UNROLL for (int j = 0; j < kTileJ; ++j) b[j] = load(right + j * kPackedRows + r);
    ORDINATE_UNROLL for (int i = 0; i < kTileI; ++i) {
      const Vec a = load(left + i * kPackedRows + r);
      ORDINATE_UNROLL for (int j = 0; j < kTileJ; ++j) {
        const Vec t = mul_add(a, b[j], s[i][j]);
        Vec lost = mul_add(a, b[j], s[i][j] - t);
        if (Weighted) lost = mul_add(load(left_lo + i * kPackedRows + r), b[j], lost);
        c[i][j] = c[i][j] + lost, s[i][j] = t;
        ORDINATE_IN_REGISTERS(s[i][j].v, c[i][j].v);
      }
    }
  };
  // Two steps a turn, so that s and t swap registers with no copy.
  Index r = 0;
  for (Index turn = 0; turn < turns; ++turn, r += 2 * kLanes) {
    ORDINATE_PREFETCH(ahead + 128 * turn), ORDINATE_PREFETCH(ahead + 128 * turn + 64);
    add_rows_from(r), add_rows_from(r + kLanes);
  }
  for (; r < block.length; r += 2 * kLanes) add_rows_from(r), add_rows_from(r + kLanes);
  ORDINATE_UNROLL for (int i = 0; i < kTileI; ++i) {
    ORDINATE_UNROLL for (int j = 0; j < kTileJ; ++j) {
      // The lanes lie on one grid and their sum is below the bias, so it is exact.
      if (i0 + i < block.columns && j0 + j <= i0 + i)
        add_to(out, (i0 + i) * out_stride + j0 + j,
               two_sum(total(s[i][j] - splat(bias[i][j])), total(c[i][j])));
    }
  }
}

template <bool Weighted>
void gram_block(const PackedBlock& block, Index count, Pairs out, Index out_stride, double* low,
                double* high, Lookahead next) {
  for (Index j = 0; j < block.columns; ++j) prepare_column<Weighted>(block, j, count, low[j], high[j]);
  for (Index panel = 0; panel < block.columns; panel += kPanelColumns)
    for (Index i = panel; i < block.columns; i += kTileI)
      for (Index j = panel; j < smaller(panel + kPanelColumns, i + kTileI); j += kTileJ)
        gram_tile<Weighted>(block, i, j, out, out_stride, next);
}

// Adds the products of rows order[begin..end) to the top left of `out`. `scratch` starts zeroed.
void gram(const Rows& rows, const Index* order, Index begin, Index end, Pairs out, Index out_stride,
          double* low, double* high, double* scratch) {
  const Index columns = rows.n_dense, room = (columns + kTilePad) * kPackedRows;
  const Index copy = rows.weights ? room : 0;
  double* rest = scratch + room + 2 * copy;
  PackedBlock block = {scratch, scratch + copy, scratch + 2 * copy, rest, rest + kPackedRows, 0, columns};
  for (Index first = begin; first < end; first += kBlockRows) {
    const Index count = smaller(kBlockRows, end - first);
    const Lookahead next = {rows, first + count, order ? 0 : smaller(kBlockRows, end - first - count)};
    block.length = round_up(count, 2 * kLanes);
    pack(rows, order, first, count, block.plain, 1, kPackedRows);
    if (rows.weights) {
      pack(Piece{rows.weights, 1, 1, 0, false}, order, first, count, block.weights, 1, 0);
      gram_block<true>(block, count, out, out_stride, low, high, next);
    } else {
      gram_block<false>(block, count, out, out_stride, low, high, next);
    }
  }
  for (Index i = 0; i < columns; ++i)
    for (Index j = 0; j < i; ++j) put(out, j * out_stride + i, get(out, i * out_stride + j));
}

}  // namespace
}  // namespace ordinate
