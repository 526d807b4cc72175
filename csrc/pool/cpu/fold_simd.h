// pool/reduction.h for vectors. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "pool/reduction.h"

// Loops for 1 to 4 taps are a tenth to a third faster than one for any number, but take most of the
// time to compile. The rarer maxima go without, as do x86 processors without AVX2.
#ifdef __x86_64__
inline constexpr bool kIsRareIsa = kVectorBytes == 16;
#else
inline constexpr bool kIsRareIsa = false;
#endif

template <Reduction kReduction, class T>
inline constexpr bool kUnrollsTaps =
    !kIsRareIsa && (kReduction == Reduction::kSum ||
                    (kReduction == Reduction::kMax && std::is_floating_point_v<T>));

template <class Real>
TORCH_OPS_INLINE Taps<Real> taps_of(const BinGrid<Real>& grid, const BinTaps& bin) {
  return {grid.taps + bin.first, bin.count, bin.includes_zero};
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
