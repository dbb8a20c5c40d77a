// What each instruction set provides. Only plain data crosses this boundary: a standard-library
// template compiled with AVX-512 could otherwise be the copy that the linker keeps for everyone.
#pragma once
#include <cstddef>
#include <cstdint>

namespace ordinate {

using Index = std::int64_t;

constexpr Index kBlockRows = 512;            // rows that share one bias
constexpr Index kPackedRows = kBlockRows + 8;  // padded, so that columns do not share cache sets
constexpr Index kTilePad = 4;                // tiles may read this many columns past the last
constexpr Index kPlainPad = 16;              // the same for plain tiles, with room for their overlap
constexpr Index kScatterRows = 64;
constexpr Index kSandwichColumns = 4;

// Adjacent columns of one array. Strides count elements, and may be zero or negative.
struct Piece {
  const void* data;
  Index columns, row_stride, column_stride;
  bool single;  // float32
};

// Compressed sparse rows. `starts` is null where there are none, and null `values` are ones.
struct Sparse {
  const Index* starts;
  const Index* indices;
  const double* values;
};

// Dense columns, then sparse ones.
struct Rows {
  Index count;
  const Piece* pieces;
  Index n_pieces, n_dense;
  Sparse sparse;
  const double* weights;  // null: all one
};

struct Pairs {
  double* hi;
  double* lo;
};

struct PlainGram {
  const double *shift, *probe;
  Pairs sums;
  double *shifted, *errors, *low, *high;
};

struct Elimination {
  Index size, n_design, max_rank;
  double tolerance;
  const double *gram_hi, *gram_lo, *norms;
  Pairs factor, slopes, residual;
  std::uint8_t* kept;
};

struct Lms {
  const double* dense;  // row-major
  Index n_dense, n_columns;
  Sparse sparse;
  const double *response, *weights;
  const double *centre, *gain, *decay;
  double rate, horizon;
  Index batch;
  bool clip;
  double *theta, *lag;  // the intercept comes last
};

constexpr Index kSuffixRun = 256;
// The limits of a window's fit, which kernels/portable_windows.py explains.
constexpr double kMostInflation = 1e19, kAliasedInflation = 1e26, kPerfectFit = 1e-29;
constexpr double kLeastSquare = 1e-250, kLeastFreedom = 1e-5;

struct Windows {
  Index count, width;    // the last column is the response
  const double *hi, *lo;  // column-major. Null `lo`, `weights` and `clock` are zeros, ones and no fading
  const double *weights, *clock;
  double half_life;
  bool are_repeats, has_intercept, shifts;
  const std::uint8_t* optional;  // the columns that a window may lack
  Index n_windows;
  const Index *starts, *ends;  // a start of -1 takes in the carried rows
  Index stride, size, n_marks;
  double* carried;  // the last window's moments, centre and clock
  double* out;
};

struct InstructionSet {
  const char* name;
  void (*gram)(const Rows&, const Index* order, Index begin, Index end, Pairs out, Index out_stride,
               double* low, double* high, double* scratch);
  void (*plain_gram)(const Rows&, const PlainGram&, double* scratch);
  void (*scatter)(const Rows&, Sparse left, Pairs out, Index out_stride, double* scratch);
  void (*combine)(const Rows&, const double* coef_hi, const double* coef_lo, Pairs out, double* scratch);
  void (*sandwich)(Sparse, Index count, const double* scales, const double* x, double* out);
  void (*extend_rows)(const Elimination&, Index first, Index last, Index begin, Index end);
  void (*judge_row)(const Elimination&, Index row, double reach);
  void (*find_slopes)(const Elimination&, Index first, Index last);
  void (*lms)(const Lms&, const Index* order, Index count, Index seen, double* scratch);
  Index (*coordinate_descent)(const double* gram, Index size, const double* l1, const double* lower,
                              const double* upper, double tolerance, Index max_sweeps, double* theta,
                              double* gradient);
  void (*windows)(const Windows&, double* scratch);
  void (*meet)(Sparse left, Sparse right, Index count, const double* weights, double* out, Index width);
};

extern const InstructionSet avx512, avx2, neon;

}  // namespace ordinate
