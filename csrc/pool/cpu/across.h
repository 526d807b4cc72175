// Which calls and boxes can take the route across boxes.
#pragma once

#include <climits>

#include "pool/region.h"

namespace torch_ops::pool {

// Of a bin along one axis. Listing an average's takes time with the square of their number.
inline constexpr int kMostLaneTaps = 64, kMostAverageLaneTaps = 12;
inline constexpr int kMostLaneColumns = 128, kMostLaneChannels = 16;

inline int most_lane_taps(const Params& params) {
  return params.sampling.method == Method::kAverage ? kMostAverageLaneTaps : kMostLaneTaps;
}

inline bool can_go_across(const Params& params) {
  const FeatureMap& map = params.levels[0];
  const Method method = params.sampling.method;
  return (method == Method::kAverage || method == Method::kPixelMax) && params.level_count == 1 &&
         !params.image_maps && params.channels <= kMostLaneChannels &&
         params.output.width <= kMostLaneColumns &&
         2 * params.sampling.ratio <= kMostAverageLaneTaps &&
         1.0 * map.height * map.row_stride + 1.0 * map.width * map.column_stride + kMostLaneTaps <=
             INT_MAX;
}

template <class Real>
class LaneLimits {
 public:
  explicit LaneLimits(const Params& params) {
    const int taps = most_lane_taps(params);
    // A bin has up to this many taps more than its length, counting those that rounding adds.
    constexpr int kSpare = 4;
    const Real bin = params.sampling.ratio > 0 ? kFarthest : taps - kSpare;
    longest_[kX] = bin * params.output.width;
    longest_[kY] = bin * params.output.height;

    const FeatureMap& map = params.levels[0];
    const auto inner = [&](int64_t size, int64_t stride) {
      return stride > 0 ? size - ceil_div<int64_t>(taps, stride) : 0;
    };
    inner_images_ = inner(params.images, map.image_stride);
    inner_[kX] = inner(map.width, map.column_stride) - kSpare;
    inner_[kY] = inner(map.height, map.row_stride) - kSpare;
  }

  TORCH_OPS_INLINE bool admit(const Region<Real>& region) const {
    const auto fits = [&](int axis) {
      const Real from = region.box.low[axis], to = region.box.high[axis];
      return from >= -kFarthest && to <= kFarthest && to >= from && to - from <= longest_[axis];
    };
    return region.kind == RegionKind::kValid && fits(kX) && fits(kY);
  }

  // Whether the tensor goes on for a bin's most taps after every pixel of the box.
  TORCH_OPS_INLINE bool can_overread(const Region<Real>& region) const {
    const auto is_inner = [&](int axis) {
      return larger<Real>(region.box.high[axis], 0) < inner_[axis];
    };
    return region.image < inner_images_ || is_inner(kY) || is_inner(kX);
  }

 private:
  // Up to here, rounding moves a sample by a small part of a pixel.
  static constexpr Real kFarthest = 1 << 20;
  Real longest_[2], inner_[2];
  int64_t inner_images_;
};

}  // namespace torch_ops::pool
