// Where the samples of a rotated box lie, and which pixels each reads. Host and device.
#pragma once

#include <cmath>

#include "boxes/rotated.h"
#include "core/check.h"
#include "pool/region.h"

namespace torch_ops::pool {

// A bin is summed in parts of this many samples, so that a huge one keeps its precision.
inline constexpr int kSamplesPerSum = 256;

// The two pixels that a position on the map reads along one axis.
template <class Real>
struct Neighbours {
  int low, high;
  Real fraction;  // the weight of `high`

  // On a pixel, it takes half of that one twice: a weight of 0 would let a NaN or inf through.
  TORCH_OPS_INLINE Neighbours(Real position, int pixels) {
    const Real inside = clamped<Real>(position, 0, pixels - 1);
    low = static_cast<int>(inside);
    const Real past = inside - low;
    high = low + (past > 0);
    fraction = past > 0 ? past : Real{0.5};
  }
};

// Calls visit(corner, offset, weight) for the four corners of a sample.
template <class Real, class Offset, class Visit>
TORCH_OPS_INLINE void for_each_corner(Neighbours<Real> y, Offset top, Offset bottom,
                                      Neighbours<Real> x, Offset left, Offset right, Visit visit) {
  visit(0, top + left, (1 - y.fraction) * (1 - x.fraction));
  visit(1, top + right, (1 - y.fraction) * x.fraction);
  visit(2, bottom + left, y.fraction * (1 - x.fraction));
  visit(3, bottom + right, y.fraction * x.fraction);
}

// The point (u, v) of a box lies at x + u cos + v sin, y - u sin + v cos.
template <class Real>
class RotatedSampler {
 public:
  // Returns the region, whose box holds every sample. The sampler is set only if that is valid.
  TORCH_OPS_INLINE Region<Real> read(const Params& params, const BoxRows& rows, int64_t row) {
    Region<Real> region = read_region<Real>(params, rows, row);  // scales (x, y, width, height)
    const double degrees = rows.corners.at(row, rows.first_column + 4);
    if (region.kind != RegionKind::kPadding && !is_finite(degrees))
      region.kind = RegionKind::kNotFinite;
    if (region.kind != RegionKind::kValid) return region;

    const Direction direction = Direction::of_degrees(degrees);
    const int ratio = params.sampling.ratio;
    x_ = region.box[0] - Real{0.5};
    y_ = region.box[1] - Real{0.5};
    cos_ = static_cast<Real>(direction.cos);
    sin_ = static_cast<Real>(direction.sin);
    across_ = Side::of(region.box[2], params.output.width, ratio);
    down_ = Side::of(region.box[3], params.output.height, ratio);
    map_width_ = params.levels[0].width;
    map_height_ = params.levels[0].height;
    share_ = 1 / larger<Real>(across_.samples, 1) / larger<Real>(down_.samples, 1);
    is_huge_ = ratio == 0 && larger(across_.samples, down_.samples) > kFewSamples;

    const Real width = std::abs(region.box[2]), height = std::abs(region.box[3]);
    const Real rounding = kRounding * (std::abs(x_) + std::abs(y_) + width + height);
    const Real x_reach = (width * std::abs(cos_) + height * std::abs(sin_)) / 2 + rounding;
    const Real y_reach = (width * std::abs(sin_) + height * std::abs(cos_)) / 2 + rounding;
    region.box = {{x_ - x_reach, y_ - y_reach}, {x_ + x_reach, y_ + y_reach}};
    is_regular_ =
        !is_huge_ && is_on_map(x_ - x_reach, y_ - y_reach) && is_on_map(x_ + x_reach, y_ + y_reach);
    return region;
  }

  // Each sample's part in its bin's mean.
  TORCH_OPS_INLINE Real share() const { return share_; }
  // In a bin, on the map or not.
  TORCH_OPS_INLINE double samples() const { return double{across_.samples} * down_.samples; }

  // Calls visit(x, y) for the bin's samples that are on the map.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_sample(int row, int column, Visit visit) const {
    const auto if_on_map = [&](Real x, Real y) {
      if (is_on_map(x, y)) visit(x, y);
    };
    if (is_huge_) return for_each_near_map(row, column, if_on_map);
    for_each_place(column, [&](Real u, Real below) { place(row, u, below, if_on_map); });
  }

  // Whether every bin has its samples at its places, all of them on the map.
  TORCH_OPS_INLINE bool is_regular() const { return is_regular_; }

  // Calls visit(u, below) with the places of a column's samples, which are the same in every row.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_place(int column, Visit visit) const {
    const Real first_u = across_.first + column * across_.bin;
    const int lines = static_cast<int>(down_.samples), count = static_cast<int>(across_.samples);
    TORCH_OPS_NO_UNROLL
    for (int line = 0; line < lines; ++line) {
      TORCH_OPS_NO_UNROLL
      for (int i = 0; i < count; ++i) visit(first_u + i * across_.step, line * down_.step);
    }
  }

  // Calls visit(x, y).
  template <class Visit>
  TORCH_OPS_INLINE void place(int row, Real u, Real below, Visit visit) const {
    const Real v = down_.first + row * down_.bin + below;
    visit(x_ + v * sin_ + u * cos_, y_ + v * cos_ - u * sin_);
  }

 private:
  static constexpr Real kFewSamples = 64;
  // More than the ten roundings in a sample's position can move it, as a part of its terms.
  static constexpr Real kRounding = 2e-6;

  struct Run {
    double first;
    int count;
  };

  // Sample i of bin b lies at first + b * bin + i * step from the centre.
  struct Side {
    Real first, bin, step, samples;

    static TORCH_OPS_INLINE Side of(Real length, int bins, int ratio) {
      const Real bin = length / bins;
      const Real samples = ratio > 0 ? ratio : larger<Real>(std::ceil(bin), 0);
      const Real step = bin / larger<Real>(samples, 1);
      return {(step - length) / 2, bin, step, samples};
    }

    // The samples of an adaptive bin that lie between two positions.
    TORCH_OPS_INLINE Run between(int index, double from, double to) const {
      if (samples == 0 || !(from < to)) return {0, 0};
      const double origin = first + index * double{bin};
      const double skipped = larger(std::ceil((from - origin) / step), 0.0);
      const double count = smaller(samples - skipped, (to - larger(from, origin)) / step + 1);
      // Far from the map, rounding can make nonsense of both. The mean is next to 0 there.
      return {origin + skipped * step, static_cast<int>(clamped(count, 0.0, 8.0 * kAxisLimit))};
    }
  };

  TORCH_OPS_INLINE bool is_on_map(Real x, Real y) const {
    return x >= -1 && x <= map_width_ && y >= -1 && y <= map_height_;
  }

  // An adaptive bin can have any number of samples, but at most four per pixel fall on the map.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_near_map(int row, int column, Visit& visit) const {
    // The map and a margin, from the box's centre.
    const double half_width = map_width_ / 2.0 + 2, half_height = map_height_ / 2.0 + 2;
    const double map_x = map_width_ / 2.0 - x_, map_y = map_height_ / 2.0 - y_;
    const double map_v = map_x * sin_ + map_y * cos_;
    const double reach = half_width * std::abs(sin_) + half_height * std::abs(cos_);
    const Run lines = down_.between(row, map_v - reach, map_v + reach);
    TORCH_OPS_NO_UNROLL
    for (int line = 0; line < lines.count; ++line) {
      const double v = lines.first + line * double{down_.step};
      double from = -INFINITY, to = INFINITY;
      const auto keep_within = [&](double distance, double slope, double half) {
        if (slope == 0) return;
        from = larger(from, distance / slope - half / std::abs(slope));
        to = smaller(to, distance / slope + half / std::abs(slope));
      };
      keep_within(map_x - v * sin_, cos_, half_width);
      keep_within(map_y - v * cos_, -sin_, half_height);
      const Run run = across_.between(column, from, to);
      if (run.count == 0) continue;
      const auto x = static_cast<Real>(x_ + v * sin_ + run.first * cos_);
      const auto y = static_cast<Real>(y_ + v * cos_ - run.first * sin_);
      TORCH_OPS_NO_UNROLL
      for (int i = 0; i < run.count; ++i)
        visit(x + i * across_.step * cos_, y - i * across_.step * sin_);
    }
  }

  Real x_, y_, cos_, sin_, map_width_, map_height_, share_;
  Side across_, down_;
  bool is_huge_, is_regular_;
};

}  // namespace torch_ops::pool
