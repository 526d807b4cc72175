// Which instruction set the CPU kernels use.
#pragma once

#include <array>
#include <string>
#include <vector>

// Every instruction set of this architecture, from the plainest up. each_isa.h says how each is
// compiled. Tests that need only the first build faster without the others.
#if defined(__x86_64__) && !defined(TORCH_OPS_BASELINE_ONLY)
#define TORCH_OPS_X86_ISAS
#define TORCH_OPS_EACH_ISA(APPLY, ...) \
  APPLY(baseline, __VA_ARGS__) APPLY(avx2, __VA_ARGS__) APPLY(avx512, __VA_ARGS__)
#elif defined(__aarch64__) && !defined(TORCH_OPS_BASELINE_ONLY)
#define TORCH_OPS_ARM_ISAS
#define TORCH_OPS_EACH_ISA(APPLY, ...) APPLY(baseline, __VA_ARGS__) APPLY(neon, __VA_ARGS__)
#else
#define TORCH_OPS_EACH_ISA(APPLY, ...) APPLY(baseline, __VA_ARGS__)
#endif

namespace torch_ops::simd {

#define TORCH_OPS_ISA_ENUMERATOR(isa, ...) isa,
enum class Isa { TORCH_OPS_EACH_ISA(TORCH_OPS_ISA_ENUMERATOR, ) };

std::vector<std::string> isa_names();

// The best that the processor has, capped by TORCH_OPS_ISA or by limit_isa.
Isa active_isa();

// Replaces the cap, unless `limit` is empty, and returns the name of the active set.
std::string limit_isa(const std::string& limit);

}  // namespace torch_ops::simd

// Picks the active one among the copies of a function that simd/each_isa.h made.
#define TORCH_OPS_ISA_COPY(isa, ...) &isa::__VA_ARGS__,
#define TORCH_OPS_FOR_ACTIVE_ISA(...)               \
  std::array{TORCH_OPS_EACH_ISA(TORCH_OPS_ISA_COPY, \
                                __VA_ARGS__)}[static_cast<int>(::torch_ops::simd::active_isa())]
