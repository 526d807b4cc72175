// Scores as integers that sort from best to worst. Host and device.
#pragma once

#include <limits>

#include "core/table.h"

namespace torch_ops::select {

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

// Real must be double unless the scores fit a float. Even that would round 64-bit integers.
template <class Real>
TORCH_OPS_INLINE RankKey<Real> rank_key(const Table& scores, int64_t row) {
  if constexpr (sizeof(Real) == 8) {
    if (scores.dtype == DType::kInt64 || scores.dtype == DType::kUInt64) {
      const int64_t bits = static_cast<const int64_t*>(scores.data)[row * scores.row_stride];
      return scores.dtype == DType::kInt64 ? ~bits : bits ^ kLastRank<Real>;
    }
  }
  return rank_key(scores.at<Real>(row));
}

}  // namespace torch_ops::select
