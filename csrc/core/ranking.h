// Scores as integers that sort from best to worst. Host and device.
#pragma once

#include <limits>

#include "core/dtype.h"

namespace torch_ops {

template <class Real>
using RankKey = std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>;

template <class Real>
inline constexpr RankKey<Real> kLastRank = std::numeric_limits<RankKey<Real>>::max();

// NaN ranks last, and the two zeros tie.
template <class Real>
TORCH_OPS_INLINE RankKey<Real> rank_key(Real score) {
  const auto bits = bit_cast<RankKey<Real>>(score);
  return score != score ? kLastRank<Real> : bits < 0 ? bits & kLastRank<Real> : -bits;
}

// Whether float32 holds every value of the type.
constexpr bool fits_float(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat16 || type == DType::kBFloat16;
}

}  // namespace torch_ops
