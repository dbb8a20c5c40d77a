// Which of the compiled instruction sets this processor and its operating system can run.
#pragma once
#include <vector>

#include "kernels.hpp"

#if defined(_MSC_VER) && defined(ORDINATE_HAS_AVX2)
#include <intrin.h>
#endif

namespace ordinate {

// Fastest first.
inline std::vector<const InstructionSet*> supported_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(ORDINATE_HAS_AVX2)
#if defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1), __cpuidex(extended, 7, 0);
  const auto saved = (basic[2] >> 27 & 1) ? _xgetbv(0) : 0;
  const bool has_avx2 = (saved & 0x06) == 0x06 && (basic[2] >> 12 & 1) && (extended[1] >> 5 & 1);
  const bool has_avx512 = (saved & 0xe6) == 0xe6 && (extended[1] >> 16 & 1) && (extended[1] >> 17 & 1);
#else
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f");
#endif
  if (has_avx2 && has_avx512) sets.push_back(&avx512);
  if (has_avx2) sets.push_back(&avx2);
#elif defined(ORDINATE_HAS_NEON)
  sets.push_back(&neon);
#endif
  return sets;
}

}  // namespace ordinate
