// Runs an elimination a block of rows at a time, so that the factor is read once for the block rather than
// once for each row, and two threads can share it. Neither changes a bit of the result.
#pragma once
#include <algorithm>
#include <cmath>
#include <system_error>
#include <thread>

#include "kernels.hpp"

namespace ordinate {

constexpr Index kRowsTogether = 24;
constexpr Index kSharedFrom = 256;  // before this row, starting a thread costs more than it saves

template <class Work>
void in_halves(Index first, Index last, const Work& work) {
  if (first < kSharedFrom || last - first < 2) return work(first, last);
  const Index middle = (first + last) / 2;
  std::thread partner;
  try {
    partner = std::thread(work, middle, last);
  } catch (const std::system_error&) {  // the process may have no more threads
    return work(first, last);
  }
  work(first, middle);
  partner.join();
}

// The size of the columns that add up to column j.
inline double reach_of(const Elimination& e, Index j) {
  double reach = e.norms[j];
  for (Index k = j - 1; k >= 0; --k)
    if (e.kept[k]) reach += std::fabs(e.slopes.hi[j * e.size + k]) * e.norms[k];
  return reach;
}

// Judges the rows again, now that their slopes are known. Returns the row after the first that is dropped.
inline Index confirmed_until(const InstructionSet& set, const Elimination& e, Index first, Index last) {
  for (Index j = first; j < last; ++j) {
    if (!e.kept[j]) continue;
    set.judge_row(e, j, reach_of(e, j));
    if (!e.kept[j]) return j + 1;
  }
  return last;
}

inline void eliminate_rows(const InstructionSet& set, const Elimination& e, Index begin, Index end) {
  for (Index first = begin; first < end; first += kRowsTogether) {
    const Index last = std::min(first + kRowsTogether, end);
    in_halves(first, last, [&](Index from, Index to) { set.extend_rows(e, from, to, 0, first); });
    // A column's own norm nearly always decides whether it is kept. Where not, the later rows are redone.
    for (Index next = first; next < last; next = confirmed_until(set, e, next, last)) {
      for (Index j = next; j < last; ++j) set.extend_rows(e, j, j + 1, first, j), set.judge_row(e, j, e.norms[j]);
      in_halves(next, last, [&](Index from, Index to) { set.find_slopes(e, from, to); });
    }
  }
}

}  // namespace ordinate
