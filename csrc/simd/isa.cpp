#include "simd/isa.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/check.h"

namespace torch_ops::simd {
namespace {

#define TORCH_OPS_ISA_NAME(isa, ...) #isa,
constexpr const char* kNames[] = {TORCH_OPS_EACH_ISA(TORCH_OPS_ISA_NAME, )};

Isa widest_supported() {
#ifdef TORCH_OPS_X86_ISAS
  // Every processor with AVX2 and FMA also has F16C, which older Clangs cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
#ifdef TORCH_OPS_PORTABLE_AVX512
  return Isa::avx512;
#else
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
#endif
#elif defined(TORCH_OPS_ARM_ISAS)
  return Isa::neon;  // every aarch64 processor has it
#else
  return Isa::baseline;
#endif
}

Isa widest_up_to(const std::string& limit) {
  const auto found = std::find(std::begin(kNames), std::end(kNames), limit);
  if (found == std::end(kNames)) {
    std::string choices = kNames[0];
    for (size_t i = 1; i < std::size(kNames); ++i)
      choices += (i + 1 < std::size(kNames) ? ", " : " or ") + std::string(kNames[i]);
    Check{"torch_ops"}.fail("TORCH_OPS_ISA must be ", choices, "; got '", limit, "'");
  }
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

std::vector<std::string> isa_names() { return {std::begin(kNames), std::end(kNames)}; }

Isa active_isa() { return choice().load(std::memory_order_relaxed); }

std::string limit_isa(const std::string& limit) {
  if (!limit.empty()) choice() = widest_up_to(limit);
  return kNames[static_cast<int>(active_isa())];
}

}  // namespace torch_ops::simd
