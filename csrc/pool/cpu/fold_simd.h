// pool/reduction.h for vectors. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "pool/reduction.h"

template <class Real>
TORCH_OPS_INLINE Taps<Real> taps_of(const BinGrid<Real>& grid, const BinTaps& bin) {
  return {grid.taps + bin.first, bin.count, bin.includes_zero};
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
