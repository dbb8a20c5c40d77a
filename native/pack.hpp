// Copies a block of rows, of any layout, into doubles laid out for a kernel.
#pragma once
#include "vector.hpp"

namespace ordinate {
namespace {

template <class T>
void pack_strided(const Piece& piece, const Index* order, Index first, Index count, double* out,
                  Index out_row, Index out_column) {
  // A few rows at a time, so that a row-major source stays in the first cache.
  const Index step = piece.columns == 1 || piece.row_stride == 1 ? count : 32;
  for (Index begin = 0; begin < count; begin += step) {
    const Index end = smaller(begin + step, count);
    for (Index j = 0; j < piece.columns; ++j) {
      const T* from = static_cast<const T*>(piece.data) + j * piece.column_stride;
      double* to = out + j * out_column;
      if (order) {
        for (Index r = begin; r < end; ++r) to[r * out_row] = from[order[first + r] * piece.row_stride];
      } else if (out_row == 1 && piece.row_stride == 1) {
        for (Index r = begin; r < end; ++r) to[r] = from[first + r];
      } else if (out_row == 1 && piece.row_stride == 0) {
        const double constant = *from;
        for (Index r = begin; r < end; ++r) to[r] = constant;
      } else {
        for (Index r = begin; r < end; ++r) to[r * out_row] = from[(first + r) * piece.row_stride];
      }
    }
  }
}

// Transposes `lines` runs of `length` doubles in square tiles. A last tile overlaps the one before.
void pack_transposed(const double* from, Index from_stride, Index lines, Index length, double* to,
                     Index to_stride) {
  constexpr Index kRun = 16 * kLanes;  // of lines, which stay in the first cache
  for (Index run = 0; run < lines; run += kRun) {
    for (Index place = 0; place < length; place += kLanes) {
      const Index j = smaller(place, length - kLanes);
      for (Index line = run; line < smaller(run + kRun, lines); line += kLanes) {
        const Index i = smaller(line, lines - kLanes);
        Vec tile[kLanes];
        ORDINATE_UNROLL for (int k = 0; k < kLanes; ++k) tile[k] = load(from + (i + k) * from_stride + j);
        transpose(tile);
        ORDINATE_UNROLL for (int k = 0; k < kLanes; ++k) store(to + (j + k) * to_stride + i, tile[k]);
      }
    }
  }
}

// Writes row r, column j of the piece to out[r * out_row + j * out_column].
void pack(const Piece& piece, const Index* order, Index first, Index count, double* out, Index out_row,
          Index out_column) {
  if (piece.single) return pack_strided<float>(piece, order, first, count, out, out_row, out_column);
  if (!order && piece.column_stride == 1 && out_row == 1 && piece.columns >= kLanes && count >= kLanes) {
    const double* from = static_cast<const double*>(piece.data) + first * piece.row_stride;
    return pack_transposed(from, piece.row_stride, count, piece.columns, out, out_column);
  }
  pack_strided<double>(piece, order, first, count, out, out_row, out_column);
}

void pack(const Rows& rows, const Index* order, Index first, Index count, double* out, Index out_row,
          Index out_column) {
  for (Index k = 0; k < rows.n_pieces; ++k) {
    pack(rows.pieces[k], order, first, count, out, out_row, out_column);
    out += rows.pieces[k].columns * out_column;
  }
}

// Asks for the next block's memory a few lines at a time, so that reading overlaps the arithmetic.
struct Lookahead {
  const Rows& rows;
  Index first, count, piece = 0, column = 0;
  const char *at = nullptr, *end = nullptr;

  // The next stretch of contiguous bytes, if the block has one left.
  bool advance() {
    for (; count > 0 && piece < rows.n_pieces; ++piece, column = 0) {
      const Piece& p = rows.pieces[piece];
      const Index item = p.single ? 4 : 8;
      const bool whole_rows = p.column_stride == 1 && p.row_stride == p.columns;
      if (column == p.columns || !(whole_rows || p.row_stride == 1)) continue;
      at = static_cast<const char*>(p.data) + (first * p.row_stride + column * p.column_stride) * item;
      end = at + count * p.row_stride * item;
      column = whole_rows ? p.columns : column + 1;
      return true;
    }
    return false;
  }

  // For a loop that asks for `pace` bytes in each turn: how many of its turns do so, and from where.
  Index claim(Index most, Index pace, const char*& from) {
    if (at == end) advance();
    const Index turns = smaller((end - at) / pace, most);
    from = at;
    at = end - at < pace * (turns + 1) ? end : at + pace * turns;
    return turns;
  }

  void ask(Index lines) {
    if (at >= end && !advance()) return;
    for (; lines > 0 && at < end; --lines, at += smaller(64, end - at)) ORDINATE_PREFETCH(at);
  }
};

}  // namespace
}  // namespace ordinate
