// One vector type for the instruction set being compiled, and pair arithmetic over it.
#pragma once
#include <math.h>
#include <string.h>

#include "kernels.hpp"

#if defined(ORDINATE_BUILD_NEON)
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#if defined(_MSC_VER)
#define ORDINATE_INLINE __forceinline
#define ORDINATE_APART __declspec(noinline)
#define ORDINATE_INLINE_LAMBDA
#define ORDINATE_UNROLL
#define ORDINATE_PREFETCH(address) ((void)(address))
#else
#define ORDINATE_INLINE inline __attribute__((always_inline))
#define ORDINATE_APART __attribute__((noinline))
#define ORDINATE_INLINE_LAMBDA __attribute__((always_inline))
#define ORDINATE_UNROLL _Pragma("GCC unroll 8")
#define ORDINATE_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#endif

// With only sixteen registers, the compiler must be kept from reordering the steps and spilling the sums.
#if defined(ORDINATE_BUILD_AVX2) && !defined(_MSC_VER)
#define ORDINATE_IN_REGISTERS(a, b) asm volatile("" : "+x"(a), "+x"(b))
#else
#define ORDINATE_IN_REGISTERS(a, b) ((void)0)
#endif

namespace ordinate {
namespace {

#if defined(ORDINATE_BUILD_AVX512)
#define ORDINATE_SET avx512
#define ORDINATE_X86(name) _mm512_##name##_pd
constexpr int kLanes = 8, kTileI = 3, kTileJ = 3;
struct Vec { __m512d v; };
ORDINATE_INLINE double total(Vec a) { return _mm512_reduce_add_pd(a.v); }

ORDINATE_INLINE void transpose(Vec (&r)[8]) {
  __m512d t[8], u[8];
  ORDINATE_UNROLL for (int i = 0; i < 8; i += 2) {
    t[i] = _mm512_unpacklo_pd(r[i].v, r[i + 1].v);
    t[i + 1] = _mm512_unpackhi_pd(r[i].v, r[i + 1].v);
  }
  ORDINATE_UNROLL for (int i = 0; i < 4; ++i) {
    const int k = (i & 1) + (i & 2) * 2;
    u[k] = _mm512_shuffle_f64x2(t[k], t[k + 2], 0x88);
    u[k + 2] = _mm512_shuffle_f64x2(t[k], t[k + 2], 0xdd);
  }
  ORDINATE_UNROLL for (int i = 0; i < 4; ++i) {
    r[i].v = _mm512_shuffle_f64x2(u[i], u[i + 4], 0x88);
    r[i + 4].v = _mm512_shuffle_f64x2(u[i], u[i + 4], 0xdd);
  }
}
#elif defined(ORDINATE_BUILD_AVX2)
#define ORDINATE_SET avx2
#define ORDINATE_X86(name) _mm256_##name##_pd
constexpr int kLanes = 4, kTileI = 2, kTileJ = 2;
struct Vec { __m256d v; };
ORDINATE_INLINE double total(Vec a) {
  const __m128d half = _mm_add_pd(_mm256_castpd256_pd128(a.v), _mm256_extractf128_pd(a.v, 1));
  return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
}

ORDINATE_INLINE void transpose(Vec (&r)[4]) {
  const __m256d t[4] = {_mm256_unpacklo_pd(r[0].v, r[1].v), _mm256_unpackhi_pd(r[0].v, r[1].v),
                        _mm256_unpacklo_pd(r[2].v, r[3].v), _mm256_unpackhi_pd(r[2].v, r[3].v)};
  ORDINATE_UNROLL for (int i = 0; i < 2; ++i) {
    r[i].v = _mm256_permute2f128_pd(t[i], t[i + 2], 0x20);
    r[i + 2].v = _mm256_permute2f128_pd(t[i], t[i + 2], 0x31);
  }
}
#endif

#if defined(ORDINATE_BUILD_NEON)
#define ORDINATE_SET neon
constexpr int kLanes = 2, kTileI = 3, kTileJ = 3;
struct Vec { float64x2_t v; };
ORDINATE_INLINE Vec splat(double x) { return {vdupq_n_f64(x)}; }
ORDINATE_INLINE Vec load(const double* p) { return {vld1q_f64(p)}; }
ORDINATE_INLINE void store(double* p, Vec a) { vst1q_f64(p, a.v); }
ORDINATE_INLINE Vec operator+(Vec a, Vec b) { return {vaddq_f64(a.v, b.v)}; }
ORDINATE_INLINE Vec operator-(Vec a, Vec b) { return {vsubq_f64(a.v, b.v)}; }
ORDINATE_INLINE Vec operator*(Vec a, Vec b) { return {vmulq_f64(a.v, b.v)}; }
ORDINATE_INLINE Vec operator/(Vec a, Vec b) { return {vdivq_f64(a.v, b.v)}; }
ORDINATE_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {vfmaq_f64(c.v, a.v, b.v)}; }
ORDINATE_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return {vfmaq_f64(vnegq_f64(c.v), a.v, b.v)}; }
ORDINATE_INLINE Vec least(Vec a, Vec b) { return {vminq_f64(a.v, b.v)}; }
ORDINATE_INLINE Vec greatest(Vec a, Vec b) { return {vmaxq_f64(a.v, b.v)}; }
ORDINATE_INLINE double total(Vec a) { return vaddvq_f64(a.v); }

ORDINATE_INLINE void transpose(Vec (&r)[2]) {
  const float64x2_t first = vzip1q_f64(r[0].v, r[1].v);
  r[1].v = vzip2q_f64(r[0].v, r[1].v);
  r[0].v = first;
}
#else
ORDINATE_INLINE Vec splat(double x) { return {ORDINATE_X86(set1)(x)}; }
ORDINATE_INLINE Vec load(const double* p) { return {ORDINATE_X86(loadu)(p)}; }
ORDINATE_INLINE void store(double* p, Vec a) { ORDINATE_X86(storeu)(p, a.v); }
ORDINATE_INLINE Vec operator+(Vec a, Vec b) { return {ORDINATE_X86(add)(a.v, b.v)}; }
ORDINATE_INLINE Vec operator-(Vec a, Vec b) { return {ORDINATE_X86(sub)(a.v, b.v)}; }
ORDINATE_INLINE Vec operator*(Vec a, Vec b) { return {ORDINATE_X86(mul)(a.v, b.v)}; }
ORDINATE_INLINE Vec operator/(Vec a, Vec b) { return {ORDINATE_X86(div)(a.v, b.v)}; }
ORDINATE_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {ORDINATE_X86(fmadd)(a.v, b.v, c.v)}; }
ORDINATE_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return {ORDINATE_X86(fmsub)(a.v, b.v, c.v)}; }
ORDINATE_INLINE Vec least(Vec a, Vec b) { return {ORDINATE_X86(min)(a.v, b.v)}; }
ORDINATE_INLINE Vec greatest(Vec a, Vec b) { return {ORDINATE_X86(max)(a.v, b.v)}; }
#endif

// Four doubles, whatever the width of a Vec.
#if defined(ORDINATE_BUILD_NEON)
struct Four { Vec low, high; };
ORDINATE_INLINE Four load_four(const double* p) { return {load(p), load(p + 2)}; }
ORDINATE_INLINE void store(double* p, Four a) { store(p, a.low), store(p + 2, a.high); }
ORDINATE_INLINE Four mul_add(double a, Four b, Four c) {
  return {mul_add(splat(a), b.low, c.low), mul_add(splat(a), b.high, c.high)};
}
#else
struct Four { __m256d v; };
ORDINATE_INLINE Four load_four(const double* p) { return {_mm256_loadu_pd(p)}; }
ORDINATE_INLINE void store(double* p, Four a) { _mm256_storeu_pd(p, a.v); }
ORDINATE_INLINE Four mul_add(double a, Four b, Four c) { return {_mm256_fmadd_pd(_mm256_set1_pd(a), b.v, c.v)}; }
#endif

ORDINATE_INLINE double mul_add(double a, double b, double c) { return fma(a, b, c); }
ORDINATE_INLINE double mul_sub(double a, double b, double c) { return fma(a, b, -c); }
ORDINATE_INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }
ORDINATE_INLINE Index round_up(Index n, Index step) { return (n + step - 1) / step * step; }

// The unevaluated sum hi + lo, of doubles or of vectors.
template <class T>
struct Pair { T hi, lo; };

template <class T>
ORDINATE_INLINE Pair<T> two_sum(T a, T b) {
  const T s = a + b, b_part = s - a;
  return {s, (a - (s - b_part)) + (b - b_part)};
}

template <class T>
ORDINATE_INLINE Pair<T> two_product(T a, T b) {
  const T p = a * b;
  return {p, mul_sub(a, b, p)};
}

// The error is about 2^-105 of the larger operand, which is all that a normwise bound needs.
template <class T>
ORDINATE_INLINE Pair<T> operator+(Pair<T> a, Pair<T> b) {
  const Pair<T> s = two_sum(a.hi, b.hi);
  const T rest = s.lo + (a.lo + b.lo), hi = s.hi + rest;
  return {hi, rest - (hi - s.hi)};
}

// Products are left unnormalised, since a sum always follows.
template <class T>
ORDINATE_INLINE Pair<T> operator*(Pair<T> a, T b) {
  const Pair<T> p = two_product(a.hi, b);
  return {p.hi, mul_add(a.lo, b, p.lo)};
}

template <class T>
ORDINATE_INLINE Pair<T> operator*(Pair<T> a, Pair<T> b) {
  const Pair<T> p = a * b.hi;
  return {p.hi, mul_add(a.hi, b.lo, p.lo)};
}

ORDINATE_INLINE Pair<double> operator-(Pair<double> a) { return {-a.hi, -a.lo}; }
ORDINATE_INLINE Pair<Vec> splat(Pair<double> a) { return {splat(a.hi), splat(a.lo)}; }
ORDINATE_INLINE Pairs shifted(Pairs a, Index by) { return {a.hi + by, a.lo + by}; }
ORDINATE_INLINE Pair<double> get(Pairs a, Index i) { return {a.hi[i], a.lo[i]}; }
ORDINATE_INLINE Pair<Vec> load(Pairs a, Index i) { return {load(a.hi + i), load(a.lo + i)}; }
ORDINATE_INLINE void put(Pairs a, Index i, Pair<double> x) { a.hi[i] = x.hi, a.lo[i] = x.lo; }
ORDINATE_INLINE void add_to(Pairs a, Index i, Pair<double> x) { put(a, i, get(a, i) + x); }

ORDINATE_INLINE void add_to(Pairs a, Index i, Pair<Vec> x) {
  const Pair<Vec> sum = load(a, i) + x;
  store(a.hi + i, sum.hi), store(a.lo + i, sum.lo);
}

ORDINATE_INLINE void add_to(Pairs a, Index i, Vec x) {
  const Pair<Vec> s = two_sum(load(a.hi + i), x);
  const Vec rest = s.lo + load(a.lo + i), hi = s.hi + rest;
  store(a.hi + i, hi), store(a.lo + i, rest - (hi - s.hi));
}

ORDINATE_INLINE double value_at(const Sparse& sparse, Index entry) {
  return sparse.values ? sparse.values[entry] : 1.0;
}

}  // namespace
}  // namespace ordinate
