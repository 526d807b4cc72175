// Which instruction set the CPU kernels use.
#pragma once

#include <string>

namespace torch_ops::simd {

enum class Isa { kBaseline, kAvx2, kAvx512 };

// The widest that the processor has, capped by TORCH_OPS_ISA or by limit_isa.
Isa active_isa();

// Replaces the cap, unless `limit` is empty, and returns the name of the active set.
std::string limit_isa(const std::string& limit);

}  // namespace torch_ops::simd

// Picks the active one among the copies of a function that simd/each_isa.h made.
#ifdef __x86_64__
#define TORCH_OPS_FOR_ACTIVE_ISA(...)                                                       \
  (::torch_ops::simd::active_isa() == ::torch_ops::simd::Isa::kAvx512 ? avx512::__VA_ARGS__ \
   : ::torch_ops::simd::active_isa() == ::torch_ops::simd::Isa::kAvx2 ? avx2::__VA_ARGS__   \
                                                                      : baseline::__VA_ARGS__)
#else
#define TORCH_OPS_FOR_ACTIVE_ISA(...) baseline::__VA_ARGS__
#endif
