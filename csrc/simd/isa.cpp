#include "simd/isa.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/check.h"

namespace torch_ops::simd {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

Isa widest_supported() {
#ifdef __x86_64__
  // Every processor with AVX2 and FMA also has F16C, which older Clangs cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::kBaseline;
#ifdef TORCH_OPS_PORTABLE_AVX512
  return Isa::kAvx512;
#else
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Isa::kAvx512 : Isa::kAvx2;
#endif
#else
  return Isa::kBaseline;
#endif
}

Isa widest_up_to(const std::string& limit) {
  const auto found = std::find(std::begin(kNames), std::end(kNames), limit);
  Check{"torch_ops"}(found != std::end(kNames),
                     "TORCH_OPS_ISA must be baseline, avx2 or avx512; got '", limit, "'");
  return std::min(static_cast<Isa>(found - kNames), widest_supported());
}

std::atomic<Isa>& choice() {
  static std::atomic<Isa> isa = [] {
    const char* limit = std::getenv("TORCH_OPS_ISA");
    return limit && *limit ? widest_up_to(limit) : widest_supported();
  }();
  return isa;
}

}  // namespace

Isa active_isa() { return choice().load(std::memory_order_relaxed); }

std::string limit_isa(const std::string& limit) {
  if (!limit.empty()) choice() = widest_up_to(limit);
  return kNames[static_cast<int>(active_isa())];
}

}  // namespace torch_ops::simd
