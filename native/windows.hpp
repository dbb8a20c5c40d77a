// Least squares for each of a run of windows, from moments in pairs that are only ever added.
//
// A window is a suffix of the last block plus a prefix of the rows after it. Once it has left the block, its
// own rows become the next one. The windows' equations are solved side by side, one in each lane.
#pragma once
#include "vector.hpp"

namespace ordinate {
namespace {

ORDINATE_INLINE Pair<Vec> operator-(Pair<Vec> a) { return {splat(0.0) - a.hi, splat(0.0) - a.lo}; }
ORDINATE_INLINE void put(Pairs a, Index i, Pair<Vec> x) { store(a.hi + i, x.hi), store(a.lo + i, x.lo); }

ORDINATE_INLINE Pair<Vec> reciprocal(Pair<Vec> a) {
  const Vec first = splat(1.0) / a.hi;
  return {first, (splat(0.0) - first) * mul_add(a.lo, first, mul_sub(a.hi, first, splat(1.0)))};
}

struct Arena {
  double* next;
  Pairs pairs(Index size) { return next += 2 * size, Pairs{next - 2 * size, next - size}; }
};

// The moments of one window after another: rows of Z'WZ, then of Z'FWZ if the weights fade by F, then the count.
struct WindowSums {
  const Windows& w;
  const Index stride, size;
  Pairs z, prefix, suffixes, marks;
  double* centre;                // a row of the block, by which all rows are shifted
  Index pivot = 0, reached = 0;  // the block ends, and the prefix starts, at the pivot
  Index run = -1;                // which run of the block's suffixes is at hand
  double now;

  WindowSums(const Windows& windows, Arena& arena)
      : w(windows), stride(w.stride), size(w.size), z(arena.pairs(stride)), prefix(arena.pairs(size)),
        suffixes(arena.pairs((kSuffixRun + 1) * size)), marks(arena.pairs(w.n_marks * size)),
        centre(w.carried + 2 * size), now(centre[stride]) {
    copy(prefix, {w.carried, w.carried + size});
  }

  void copy(Pairs to, Pairs from) const {
    memcpy(to.hi, from.hi, sizeof(double) * size), memcpy(to.lo, from.lo, sizeof(double) * size);
  }

  double clock(Index row) const { return w.clock ? w.clock[row] : 0; }
  double fade(double from, double to) const { return from == to ? 1 : exp2((from - to) / w.half_life); }
  double factor(Index at, double f) const { return at >= w.width * stride && at < size - stride ? f * f : f; }

  // out = in + the row's moments, faded by f.
  void add(Pairs out, Pairs in, Index row, double f) const {
    for (Index j = 0; j < w.width; ++j) {
      const Pair<double> value = two_sum(w.hi[j * w.count + row], -centre[j]);
      put(z, j, w.lo ? two_sum(value.hi, value.lo + w.lo[j * w.count + row]) : value);
    }
    double weight = w.weights ? w.weights[row] : 1;
    const Index last = size - stride;
    put(out, last, get(in, last) + Pair<double>{f * (w.are_repeats ? weight : 1), 0});
    for (Index at = 0; at < last;) {
      weight *= f;
      for (Index i = 0; i < w.width; ++i, at += stride) {
        const Pair<Vec> left = splat(get(z, i) * weight);
        for (Index j = 0; j <= i; j += kLanes) put(out, at + j, load(in, at + j) + left * load(z, j));
      }
    }
  }

  // Only every kSuffixRun-th suffix is kept, and those between are added up again when they are needed.
  void fill(Index which, Index start) {
    run = which;
    copy(suffixes, shifted(marks, run * size));
    const Index top = pivot - run * kSuffixRun;
    for (Index k = 1; k <= smaller(kSuffixRun, top - start); ++k)
      add(shifted(suffixes, k * size), shifted(suffixes, (k - 1) * size), top - k,
          fade(clock(top - k), clock(pivot - 1)));
  }

  void new_block(Index start, Index end) {
    pivot = reached = end, now = clock(end - 1);
    for (Index j = 1; w.shifts && j < w.width; ++j) centre[j] = w.hi[j * w.count + end - 1];
    copy(prefix, marks);  // the first mark is the empty suffix
    for (fill(0, start); (run + 1) * kSuffixRun < end - start; fill(run + 1, start))
      copy(shifted(marks, (run + 1) * size), shifted(suffixes, kSuffixRun * size));
  }

  void sum(Index start, Index end, Pairs out) {
    if (start == end) return copy(out, marks);
    if (start >= pivot) new_block(start, end);
    for (; reached < end; now = clock(reached++)) {
      if (const double f = fade(now, clock(reached)); f != 1)
        for (Index at = 0; at < size; at += kLanes) put(prefix, at, load(prefix, at) * splat(factor(at, f)));
      add(prefix, prefix, reached, 1);
    }
    if (start < 0) return copy(out, prefix);
    if ((pivot - start - 1) / kSuffixRun != run) fill((pivot - start - 1) / kSuffixRun, start);
    const Pairs suffix = shifted(suffixes, (pivot - start - run * kSuffixRun) * size);
    const double f = fade(clock(pivot - 1), now);
    for (Index at = 0; at < size; at += kLanes) {
      const Pair<Vec> earlier = load(suffix, at);
      put(out, at, load(prefix, at) + (f == 1 ? earlier : earlier * splat(factor(at, f))));
    }
  }
};

// A matrix with a window in each lane.
struct Lanes {
  Pairs cells;
  Index width;
  Lanes(Arena& arena, Index rows, Index columns) : cells(arena.pairs(rows * columns * kLanes)), width(columns) {}
  ORDINATE_INLINE Index at(Index i, Index j) const { return (i * width + j) * kLanes; }
  ORDINATE_INLINE Pair<Vec> operator()(Index i, Index j) const { return load(cells, at(i, j)); }
  ORDINATE_INLINE void set(Index i, Index j, Pair<Vec> x) const { put(cells, at(i, j), x); }
  ORDINATE_INLINE double* hi(Index i, Index j) const { return cells.hi + at(i, j); }
};

// Z'WZ = L·D·L' in pairs, and M = L⁻¹, whose last row holds −θ. The last pivot is the residual sum of squares.
struct WindowSolver {
  enum { kCentre, kNorm, kInverse, kScaled, kPlain, kVariance, kAbsent, kFigures };
  const Windows& w;
  const Index m, p;
  Lanes a, b, minus_l, inverse, figures;
  double count[kLanes] = {}, spent[kLanes] = {}, explained[kLanes] = {};

  WindowSolver(const Windows& windows, Arena& arena)
      : w(windows), m(w.width), p(m - 1), a(arena, m, m), b(arena, m, m), minus_l(arena, m, m),
        inverse(arena, m, m), figures(arena, kFigures, m) {}

  void take(int lane, Pairs sums, const double* centre) {
    count[lane] = sums.hi[w.size - w.stride], spent[lane] = 0;
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j <= i; ++j) put(a.cells, a.at(i, j) + lane, get(sums, i * w.stride + j));
      for (Index j = 0; w.clock && j <= i; ++j) put(b.cells, b.at(i, j) + lane, get(sums, (m + i) * w.stride + j));
      const bool is_empty = (w.clock ? b : a).hi(i, i)[lane] < kLeastSquare;
      const bool is_absent = is_empty && i < p && w.optional[i] && centre[i] == 0;
      if (is_empty && i < p) a.hi(i, i)[lane] = is_absent ? 1 : NAN;
      spent[lane] += i < p && !is_absent;
      figures.hi(kAbsent, i)[lane] = is_absent;
      figures.hi(kCentre, i)[lane] = centre[i];
      figures.hi(kNorm, i)[lane] = a.hi(i, i)[lane];
    }
  }

  void factor() {
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j <= i; ++j) {
        Pair<Vec> rest = a(i, j);
        for (Index k = 0; k < j; ++k) rest = rest + a(i, k) * minus_l(j, k);
        a.set(i, j, rest);
        if (j < i) minus_l.set(i, j, -(rest * figures(kInverse, j)));
      }
      figures.set(kInverse, i, reciprocal(a(i, i)));
      inverse.set(i, i, {splat(1.0), splat(0.0)});
      for (Index j = 0; j < i; ++j) {
        Pair<Vec> total = minus_l(i, j);
        for (Index k = j + 1; k < i; ++k) total = total + minus_l(i, k) * inverse(k, j);
        inverse.set(i, j, total);
      }
    }
    Vec total = splat(0.0);
    for (Index k = w.has_intercept; k < p; ++k) total = total - a(p, k).hi * minus_l(p, k).hi;
    store(explained, total);
  }

  Vec plain_variance(Index j) const {
    Vec total = splat(0.0);
    for (Index k = j; k < p; ++k) total = mul_add(inverse(k, j).hi * figures(kInverse, k).hi, inverse(k, j).hi, total);
    return total;
  }

  // The meat in the orthogonal columns, D⁻¹·M·B·M'·D⁻¹, takes the place of L. Its trace against D is what θ spends.
  void rotate_meat() {
    Pair<Vec> trace = {splat(0.0), splat(0.0)};
    for (Index i = 0; i < p; ++i) {
      for (Index k = 0; k <= i; ++k) {
        Pair<Vec> total = {splat(0.0), splat(0.0)};
        for (Index j = 0; j <= i; ++j) total = total + (j <= k ? b(k, j) : b(j, k)) * inverse(i, j);
        figures.set(kScaled, k, total * figures(kInverse, i));
      }
      for (Index j = 0; j <= i; ++j) {
        Pair<Vec> total = {splat(0.0), splat(0.0)};
        for (Index k = 0; k <= j; ++k) total = total + figures(kScaled, k) * inverse(j, k);
        minus_l.set(i, j, total * figures(kInverse, j));
        if (j == i) trace = trace + total;
      }
    }
    store(spent, trace.hi);
  }

  Vec faded_variance(Index j) const {
    Pair<Vec> total = {splat(0.0), splat(0.0)};
    for (Index i = j; i < p; ++i) {
      Pair<Vec> row = {splat(0.0), splat(0.0)};
      for (Index k = j; k < i; ++k) row = row + minus_l(i, k) * inverse(k, j);
      total = total + (row + row + minus_l(i, i) * inverse(i, j)) * inverse(i, j);
    }
    return total.hi;
  }

  void solve(Index first, Index lanes) {
    factor();
    if (w.clock) rotate_meat();
    for (Index j = 0; j < p; ++j) store(figures.hi(kPlain, j), plain_variance(j));
    // The size of the columns that add up to the response: as they were summed, and as they were given.
    Vec summed = splat(0.0), given = splat(0.0);
    for (Index j = 0; j < m; ++j) {
      const Vec square = inverse(p, j).hi * inverse(p, j).hi, centre = figures(kCentre, j).hi;
      store(figures.hi(kScaled, j), mul_add(centre * centre, figures(kNorm, 0).hi, figures(kNorm, j).hi));
      summed = mul_add(square, figures(kNorm, j).hi, summed), given = mul_add(square, figures(kScaled, j).hi, given);
    }
    for (Index i = 1; w.shifts && i < m; ++i) {  // back to the intercept of the unshifted columns
      Pair<Vec> total = inverse(i, 0);
      for (Index j = 1; j <= i; ++j) total = total + -(inverse(i, j) * figures(kCentre, j).hi);
      inverse.set(i, 0, total);
    }
    for (Index j = 0; j < p; ++j) store(figures.hi(kVariance, j), w.clock ? faded_variance(j) : plain_variance(j));
    double reach[2][kLanes];
    store(reach[0], summed), store(reach[1], given);
    for (int lane = 0; lane < lanes; ++lane) write(lane, w.out + first + lane, reach[0][lane], reach[1][lane]);
  }

  void write(int lane, double* out, double summed, double given) const {
    const double rss = a.hi(p, p)[lane], df = count[lane] - spent[lane];
    bool is_sound = isfinite(rss);
    for (Index j = 0; j < p; ++j) {
      const double plain = figures.hi(kPlain, j)[lane];
      is_sound &= a.hi(j, j)[lane] > 0 && plain * figures.hi(kNorm, j)[lane] < kMostInflation &&
                  plain * figures.hi(kScaled, j)[lane] < kAliasedInflation;
    }
    const bool is_resolved = rss * kMostInflation > summed && rss > kLeastSquare;
    const bool is_perfect = rss <= kPerfectFit * given && (given == 0 || given > kLeastSquare);
    const double rest = is_resolved ? rss : is_perfect ? 0 : NAN;
    const double sigma = is_sound && df > kLeastFreedom * count[lane] ? sqrt(rest / df) : NAN;
    for (Index j = 0; j < p; ++j) {
      const bool is_known = is_sound && !figures.hi(kAbsent, j)[lane];
      out[j * w.n_windows] = is_known ? 0.0 - inverse.hi(p, j)[lane] : NAN;
      out[(p + j) * w.n_windows] = is_known ? sigma * sqrt(figures.hi(kVariance, j)[lane]) : NAN;
    }
    const double total = explained[lane] + (rss > 0 ? rss : 0);
    out[2 * p * w.n_windows] = sigma;
    out[(2 * p + 1) * w.n_windows] =
        is_sound && total * kMostInflation > summed && total > kLeastSquare ? explained[lane] / total : NAN;
  }
};

void windows(const Windows& w, double* scratch) {
  Arena arena = {scratch};
  WindowSums sums(w, arena);
  WindowSolver solver(w, arena);
  const Pairs total = arena.pairs(w.size);
  for (Index first = 0; first < w.n_windows; first += kLanes) {
    const Index lanes = smaller(kLanes, w.n_windows - first);
    for (int lane = 0; lane < lanes; ++lane) {
      sums.sum(w.starts[first + lane], w.ends[first + lane], total);
      solver.take(lane, total, sums.centre);
    }
    solver.solve(first, lanes);
  }
  if (w.n_windows) sums.copy({w.carried, w.carried + w.size}, total), sums.centre[w.stride] = sums.now;
}

}  // namespace
}  // namespace ordinate
