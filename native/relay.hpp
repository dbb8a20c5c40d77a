// Runs the rows of an elimination. In a large one, two threads take them in turn: one starts its row while
// the other finishes the row before. The arithmetic is the same either way.
#pragma once
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "kernels.hpp"

namespace ordinate {

constexpr Index kSharedFrom = 256;  // before this row, handing over costs more than it saves

inline void eliminate_rows(const InstructionSet& set, const Elimination& e, Index begin, Index end) {
  const auto alone = [&](Index until) {
    for (; begin < until; ++begin) set.extend_row(e, begin, 0, begin), set.finish_row(e, begin);
  };
  alone(end < kSharedFrom ? end : kSharedFrom);
  if (end - begin < 4) return alone(end);

  std::mutex mutex;
  std::condition_variable changed;
  Index finished = begin;
  const auto every_other = [&](Index first) {
    for (Index j = first; j < end; j += 2) {
      set.extend_row(e, j, 0, j - 1);  // row j − 2 was this thread's own
      std::unique_lock<std::mutex> lock(mutex);
      changed.wait(lock, [&] { return finished == j; });
      lock.unlock();
      set.extend_row(e, j, j - 1, j), set.finish_row(e, j);
      lock.lock(), finished = j + 1, lock.unlock();
      changed.notify_one();
    }
  };
  std::thread partner;
  try {
    partner = std::thread(every_other, begin + 1);
  } catch (const std::system_error&) {  // the process may have no more threads
    return alone(end);
  }
  every_other(begin);
  partner.join();
}

}  // namespace ordinate
