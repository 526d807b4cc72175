// Which calls and boxes can take the route across boxes.
#pragma once

#include <climits>

#include "pool/region.h"

namespace torch_ops::pool {

inline constexpr int kMostLaneTaps = 12, kMostLaneColumns = 16;

inline bool can_go_across(const Params& params) {
  const FeatureMap& map = params.levels[0];
  const Method method = params.sampling.method;
  return (method == Method::kAverage || method == Method::kPixelMax) && params.level_count == 1 &&
         !params.image_maps && params.output.width <= kMostLaneColumns &&
         2 * params.sampling.ratio <= kMostLaneTaps &&
         1.0 * map.height * map.row_stride + 1.0 * map.width * map.column_stride <= INT_MAX;
}

template <class Real>
class LaneLimits {
 public:
  explicit LaneLimits(const Params& params) {
    // Under an adaptive bin are its length, two partial pixels, and one that rounding may add.
    const Real bin = params.sampling.ratio > 0 ? kFarthest : kMostLaneTaps - 4;
    longest_[kX] = bin * params.output.width;
    longest_[kY] = bin * params.output.height;
  }

  TORCH_OPS_INLINE bool admit(const Region<Real>& region) const {
    const auto fits = [&](int axis) {
      const Real from = region.box.low[axis], to = region.box.high[axis];
      return from >= -kFarthest && to <= kFarthest && to >= from && to - from <= longest_[axis];
    };
    return region.kind == RegionKind::kValid && fits(kX) && fits(kY);
  }

 private:
  // Up to here, rounding moves a sample by a small part of a pixel.
  static constexpr Real kFarthest = 1 << 20;
  Real longest_[2];
};

}  // namespace torch_ops::pool
