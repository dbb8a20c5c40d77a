// Python bindings. Every shape and index is checked here, so the kernels need check nothing.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "processor.hpp"
#include "row_blocks.hpp"

namespace nb = nanobind;
using namespace ordinate;

namespace {

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using Floats = Array<const double>;
using Indices = Array<const Index>;
using Output = Array<double>;
using Dense = std::vector<nb::ndarray<nb::ro, nb::device::cpu>>;
using Compressed = std::tuple<Indices, Indices, std::optional<Floats>>;

void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

template <class A>
Index size_of(const A& array) { return static_cast<Index>(array.size()); }

template <class A>
auto* sized(const A& array, Index size) {
  require(size_of(array) == size, "an array has the wrong size");
  require(reinterpret_cast<std::uintptr_t>(array.data()) % array.itemsize() == 0, "an array is not aligned");
  return array.data();
}

template <class A>
auto* sized(const std::optional<A>& array, Index size) { return array ? sized(*array, size) : nullptr; }

const Index* below(const Indices& indices, Index limit) {
  const Index* data = sized(indices, size_of(indices));
  // An index out of range sets the top bit. With no comparison, any processor does several at a time.
  const auto last = static_cast<std::uint64_t>(limit) - 1;
  std::uint64_t signs = 0;
  for (Index i = 0, count = size_of(indices); i < count; ++i) {
    const auto index = static_cast<std::uint64_t>(data[i]);
    signs |= index | (last - index);
  }
  require(signs >> 63 == 0, "an index is out of range");
  return data;
}

const Index* rising(const Indices& starts, Index last) {
  const Index* data = below(starts, last + 1);
  require(std::is_sorted(data, data + starts.size()), "offsets must not decrease");
  return data;
}

Sparse sparse_of(const std::optional<Compressed>& given, Index count, Index columns) {
  if (!given) return {};
  const auto& [starts, indices, values] = *given;
  sized(starts, count + 1);
  return {rising(starts, size_of(indices)), below(indices, columns), sized(values, size_of(indices))};
}

struct CheckedRows {
  std::vector<Piece> pieces;
  Rows rows = {};

  CheckedRows(Index count, const Dense& dense, const std::optional<Floats>& weights) {
    require(count >= 0, "the number of rows is negative");
    for (const auto& array : dense) {
      const bool single = array.dtype() == nb::dtype<float>(), matrix = array.ndim() == 2;
      require(single || array.dtype() == nb::dtype<double>(), "columns must be float32 or float64");
      require((matrix || array.ndim() == 1) && static_cast<Index>(array.shape(0)) == count,
              "columns differ in length");
      sized(array, size_of(array));
      const Index columns = matrix ? static_cast<Index>(array.shape(1)) : 1;
      pieces.push_back({array.data(), columns, array.stride(0), matrix ? array.stride(1) : 0, single});
      rows.n_dense += columns;
    }
    rows = {count, pieces.data(), static_cast<Index>(pieces.size()), rows.n_dense, {}, sized(weights, count)};
  }
};

// Zeroed doubles that start on a cache line.
struct Scratch {
  std::vector<double> memory;
  explicit Scratch(Index size) : memory(static_cast<size_t>(size) + 8) {}
  double* data() { return memory.data() + (-reinterpret_cast<std::uintptr_t>(memory.data()) % 64) / 8; }
};

void gram(const InstructionSet& set, Index count, const Dense& dense, const std::optional<Floats>& weights,
          const std::optional<Indices>& order, const Indices& bounds, Output hi, Output lo, Output low,
          Output high) {
  const CheckedRows checked(count, dense, weights);
  const Index columns = checked.rows.n_dense, groups = size_of(bounds) - 1;
  require(hi.ndim() == 3 && static_cast<Index>(hi.shape(1)) >= columns, "the output is too small");
  const Index side = static_cast<Index>(hi.shape(1));
  const Pairs out = {sized(hi, groups * side * side), sized(lo, groups * side * side)};
  const Index* rows = order ? below(*order, count) : nullptr;
  const Index* ends = rising(bounds, order ? size_of(*order) : count);
  sized(low, columns), sized(high, columns);
  nb::gil_scoped_release unlocked;
  Scratch scratch((columns + kTilePad) * (kPackedRows * (weights ? 3 : 1) + 1) + kPackedRows);
  for (Index g = 0; g < groups; ++g)
    set.gram(checked.rows, rows, ends[g], ends[g + 1], {out.hi + g * side * side, out.lo + g * side * side},
             side, low.data(), high.data(), scratch.data());
}

void plain_gram(const InstructionSet& set, Index count, const Dense& dense, const std::optional<Floats>& weights,
                const Floats& shift, const Floats& probe, Output hi, Output lo, Output shifted, Output errors,
                Output low, Output high) {
  const CheckedRows checked(count, dense, weights);
  const Index p = checked.rows.n_dense, wide = p + kPlainPad;
  require(p > 0, "there must be a column");
  const PlainGram job = {sized(shift, p), sized(probe, p), {sized(hi, p * p), sized(lo, p * p)},
                         sized(shifted, p * p), sized(errors, p), sized(low, p), sized(high, p)};
  nb::gil_scoped_release unlocked;
  set.plain_gram(checked.rows, job, Scratch((wide + 1) * kPackedRows + wide * (wide + kPlainPad + 32)).data());
}

void scatter(const InstructionSet& set, Index count, const Dense& dense, const std::optional<Compressed>& sparse,
             const std::optional<Floats>& weights, const Compressed& left, Output hi, Output lo) {
  CheckedRows checked(count, dense, weights);
  require(hi.ndim() == 2 && static_cast<Index>(hi.shape(1)) >= checked.rows.n_dense, "the output is too small");
  const Index width = static_cast<Index>(hi.shape(1));
  checked.rows.sparse = sparse_of(sparse, count, width - checked.rows.n_dense);
  const Sparse by = sparse_of(left, count, static_cast<Index>(hi.shape(0)));
  const Pairs out = {sized(hi, size_of(hi)), sized(lo, size_of(hi))};
  nb::gil_scoped_release unlocked;
  set.scatter(checked.rows, by, out, width, Scratch(2 * kScatterRows * (checked.rows.n_dense + 8)).data());
}

void combine(const InstructionSet& set, Index count, const Dense& dense, const std::optional<Compressed>& sparse,
             const Floats& coef_hi, const Floats& coef_lo, Output hi, Output lo) {
  CheckedRows checked(count, dense, std::nullopt);
  const Index width = size_of(coef_hi);
  require(width >= checked.rows.n_dense, "there are too few coefficients");
  checked.rows.sparse = sparse_of(sparse, count, width - checked.rows.n_dense);
  const Pairs out = {sized(hi, count), sized(lo, count)};
  sized(coef_hi, width), sized(coef_lo, width);
  nb::gil_scoped_release unlocked;
  set.combine(checked.rows, coef_hi.data(), coef_lo.data(), out,
              Scratch(kScatterRows * checked.rows.n_dense).data());
}

void meet(const InstructionSet& set, const Compressed& left, const Compressed& right, const Floats& weights,
          Output out) {
  require(out.ndim() == 2, "the products must be a matrix");
  const Index count = size_of(weights), width = static_cast<Index>(out.shape(1));
  const Sparse a = sparse_of(left, count, static_cast<Index>(out.shape(0))), b = sparse_of(right, count, width);
  require(a.values && b.values, "each entry must have its value");
  nb::gil_scoped_release unlocked;
  set.meet(a, b, count, weights.data(), out.data(), width);
}

void sandwich(const InstructionSet& set, const Compressed& matrix, const Floats& scales, const Floats& x,
              Output out) {
  const Index count = size_of(scales), width = size_of(x) / kSandwichColumns;
  const Sparse b = sparse_of(matrix, count, width);
  sized(scales, count), sized(x, width * kSandwichColumns), sized(out, width * kSandwichColumns);
  nb::gil_scoped_release unlocked;
  set.sandwich(b, count, scales.data(), x.data(), out.data());
}

void eliminate(const InstructionSet& set, const Floats& hi, const Floats& lo, const Floats& norms, Index n_design,
               const Indices& max_rank, double tolerance, Index begin, Index end, Output factor, Output slopes,
               Output residual, Array<std::uint8_t> kept) {
  require(hi.ndim() == 3, "the cross-products must be a stack of matrices");
  const Index groups = static_cast<Index>(hi.shape(0)), m = static_cast<Index>(hi.shape(1)), all = groups * m * m;
  require(0 <= begin && begin <= end && end <= m, "an index is out of range");
  sized(hi, all), sized(lo, all), sized(max_rank, groups), sized(kept, groups * m), sized(norms, groups * m);
  sized(factor, 2 * all), sized(slopes, 2 * all), sized(residual, 2 * groups * m);
  nb::gil_scoped_release unlocked;
  for (Index g = 0; g < groups; ++g) {
    const Index at = g * m * m;
    eliminate_rows(set, {m, n_design, max_rank.data()[g], tolerance, hi.data() + at, lo.data() + at, norms.data() + g * m,
                   {factor.data() + at, factor.data() + all + at}, {slopes.data() + at, slopes.data() + all + at},
                   {residual.data() + g * m, residual.data() + (groups + g) * m}, kept.data() + g * m},
                  begin, end);
  }
}

void lms(const InstructionSet& set, const Floats& dense, const std::optional<Compressed>& sparse,
         const Floats& response, const std::optional<Floats>& weights, const Indices& order,
         const Floats& centre, const Floats& gain, const Floats& decay, double rate, double horizon,
         Index batch, bool clip, Index seen, Output theta, Output lag) {
  const Index count = size_of(response), n_dense = size_of(centre), size = size_of(theta);
  require(size > n_dense && batch > 0, "the model or the batch is too small");
  const Lms problem = {sized(dense, count * n_dense), n_dense, size - 1,
                       sparse_of(sparse, count, size - 1 - n_dense), sized(response, count),
                       sized(weights, count), sized(centre, n_dense), sized(gain, size), sized(decay, size),
                       rate, horizon, std::min(batch, size_of(order) + 1), clip, sized(theta, size),
                       sized(lag, size)};
  const Index* rows = below(order, count);
  nb::gil_scoped_release unlocked;
  set.lms(problem, rows, size_of(order), seen, Scratch(problem.batch).data());
}

Index coordinate_descent(const InstructionSet& set, const Floats& products, const Floats& l1, const Floats& lower,
                         const Floats& upper, double tolerance, Index max_sweeps, Output theta, Output gradient) {
  const Index size = size_of(theta);
  sized(products, size * size), sized(l1, size), sized(theta, size), sized(gradient, size);
  sized(lower, size), sized(upper, size);
  nb::gil_scoped_release unlocked;
  return set.coordinate_descent(products.data(), size, l1.data(), lower.data(), upper.data(), tolerance,
                                max_sweeps, theta.data(), gradient.data());
}

void windows(const InstructionSet& set, const Floats& hi, const std::optional<Floats>& lo,
             const std::optional<Floats>& weights, const std::optional<Floats>& clock, double half_life,
             bool are_repeats, bool has_intercept, bool shifts, const Array<const std::uint8_t>& optional,
             const Indices& starts, const Indices& ends, Output carried, Output out) {
  require(hi.ndim() == 2 && hi.shape(0) > 1, "there must be a column and a response");
  const Index m = static_cast<Index>(hi.shape(0)), count = static_cast<Index>(hi.shape(1)), n = size_of(ends);
  const Index stride = (m + 7) / 8 * 8, size = ((clock ? 2 : 1) * m + 1) * stride;
  const Index *first = sized(starts, n), *last = rising(ends, count);
  require(std::is_sorted(first, first + n), "offsets must not decrease");
  Index longest = 0;
  for (Index k = 0; k < n; ++k) {
    require(-1 <= first[k] && first[k] <= last[k], "an index is out of range");
    longest = std::max(longest, last[k] - first[k]);
  }
  const Windows problem = {count, m, sized(hi, m * count), sized(lo, m * count), sized(weights, count),
                           sized(clock, count), half_life, are_repeats, has_intercept, shifts,
                           sized(optional, m - 1), n, first, last, stride, size, longest / kSuffixRun + 1,
                           sized(carried, 2 * size + stride + 1), sized(out, 2 * m * n)};
  nb::gil_scoped_release unlocked;
  const Index sums = stride + (kSuffixRun + 3 + problem.n_marks) * size, lanes = 8 * m * (4 * m + 8);
  set.windows(problem, Scratch(2 * (sums + lanes)).data());
}

// Nothing is converted: a silent copy of an output would lose the result.
auto exact(const char* name) { return nb::arg(name).noconvert(); }
auto optional(const char* name) { return nb::arg(name).noconvert().none(); }

}  // namespace

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);
  nb::class_<InstructionSet>(m, "InstructionSet")
      .def_ro("name", &InstructionSet::name)
      .def("gram", gram, nb::arg("count"), exact("dense"), optional("weights"), optional("order"),
           exact("bounds"), exact("hi"), exact("lo"), exact("low"), exact("high"))
      .def("plain_gram", plain_gram, nb::arg("count"), exact("dense"), optional("weights"), exact("shift"),
           exact("probe"), exact("hi"), exact("lo"), exact("shifted"), exact("errors"), exact("low"), exact("high"))
      .def("scatter", scatter, nb::arg("count"), exact("dense"), optional("sparse"), optional("weights"),
           exact("left"), exact("hi"), exact("lo"))
      .def("combine", combine, nb::arg("count"), exact("dense"), optional("sparse"), exact("coef_hi"),
           exact("coef_lo"), exact("hi"), exact("lo"))
      .def("meet", meet, exact("left"), exact("right"), exact("weights"), exact("out"))
      .def("sandwich", sandwich, exact("matrix"), exact("scales"), exact("x"), exact("out"))
      .def("eliminate", eliminate, exact("hi"), exact("lo"), exact("norms"), nb::arg("n_design"), exact("max_rank"),
           nb::arg("tolerance"), nb::arg("begin"), nb::arg("end"), exact("factor"), exact("slopes"),
           exact("residual"), exact("kept"))
      .def("lms", lms, exact("dense"), optional("sparse"), exact("response"), optional("weights"),
           exact("order"), exact("centre"), exact("gain"), exact("decay"), nb::arg("rate"),
           nb::arg("horizon"), nb::arg("batch"), nb::arg("clip"), nb::arg("seen"), exact("theta"), exact("lag"))
      .def("coordinate_descent", coordinate_descent, exact("products"), exact("l1"), exact("lower"),
           exact("upper"), nb::arg("tolerance"), nb::arg("max_sweeps"), exact("theta"), exact("gradient"))
      .def("windows", windows, exact("hi"), optional("lo"), optional("weights"), optional("clock"),
           nb::arg("half_life"), nb::arg("are_repeats"), nb::arg("has_intercept"), nb::arg("shifts"),
           exact("optional"), exact("starts"), exact("ends"), exact("carried"), exact("out"));
  m.def("supported_sets", supported_sets, nb::rv_policy::reference);
}
