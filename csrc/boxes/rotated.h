// Rectangles at any angle. Host and device.
#pragma once

#include <cmath>
#include <limits>

#include "boxes/aligned.h"

namespace torch_ops {

// With y down, a rectangle's width runs along (cos, -sin) and its height along (sin, cos).
// V is double, or a vector of those: rounding errors grow with a box's aspect ratio, and in float
// they would pass 1e-4 at about 1000:1.
template <class V>
struct Frame {
  static constexpr int kFields = 6;
  V half_width, half_height, x, y, cos, sin;

  TORCH_OPS_INLINE V& operator[](int field) { return field_of(*this, field); }
  TORCH_OPS_INLINE const V& operator[](int field) const { return field_of(*this, field); }

 private:
  template <class Self>
  static TORCH_OPS_INLINE auto& field_of(Self& self, int field) {
    if (field < 2) return field == 0 ? self.half_width : self.half_height;
    if (field < 4) return field == 2 ? self.x : self.y;
    return field == 4 ? self.cos : self.sin;
  }
};

struct Direction {
  double cos, sin;

  // Exact at right angles, and the same on every device, unlike the libraries' functions.
  static TORCH_OPS_INLINE Direction of_degrees(double degrees) {
    if (!is_finite(degrees)) return {0, 0};
    if (fabs(degrees) > 720) degrees = fmod(degrees, 360.0);
    const int quarters = static_cast<int>(degrees * (1.0 / 90) + 12.5) - 12;
    const double angle = (degrees - 90 * quarters) * (3.14159265358979323846 / 180);
    // Taylor's series, which up to 45 degrees is within 2e-18 by the 18th power.
    const double square = angle * angle;
    double even = 1, odd = 1;
    TORCH_OPS_UNROLL
    for (int power = 16; power > 0; power -= 2) {
      even = 1 - even * (square * (1.0 / (power * (power - 1))));
      odd = 1 - odd * (square * (1.0 / (power * (power + 1))));
    }
    odd *= angle;
    const double sign = 1 - (quarters & 2);
    return quarters & 1 ? Direction{-sign * odd, sign * even} : Direction{sign * even, sign * odd};
  }
};

// Real is the type of its bounds and of its IoUs.
template <class Real>
struct Rotated {
  static constexpr int kAxes = 2;
  using Value = Real;

  Upright<Real> outline;
  Frame<double> frame;

  // Without a finite, positive area, the box gets bounds that meet no others.
  static TORCH_OPS_INLINE Rotated of(double x, double y, double width, double height,
                                     Direction along) {
    const Frame<double> frame{fabs(width) / 2, fabs(height) / 2, x, y, along.cos, along.sin};
    const double centre[] = {x, y}, cos = fabs(along.cos), sin = fabs(along.sin);
    const double extent[] = {frame.half_width * cos + frame.half_height * sin,
                             frame.half_width * sin + frame.half_height * cos};
    Upright<Real> outline;
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const double padded = extent[axis] + (fabs(centre[axis]) + extent[axis]) * kPadding + kLeast;
      outline.low[axis] = static_cast<Real>(centre[axis] - padded);
      outline.high[axis] = static_cast<Real>(centre[axis] + padded);
    }
    const Real covered =
        (outline.high[kX] - outline.low[kX]) * (outline.high[kY] - outline.low[kY]);
    if (width * height > 0 && cos + sin > 0 && is_finite(covered)) return {outline, frame};
    return {{{kInfinity, kInfinity}, {-kInfinity, -kInfinity}}, {}};
  }

  // An aligned box that holds this one.
  TORCH_OPS_INLINE const Upright<Real>& bounds() const { return outline; }

 private:
  // These keep rounding from moving the bounds inwards.
  static constexpr double kPadding = 2 * std::numeric_limits<Real>::epsilon();
  static constexpr double kLeast = std::numeric_limits<Real>::min();
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
};

template <class Shape>
inline constexpr bool kIsRotated = std::is_same_v<Shape, Rotated<typename Shape::Value>>;

}  // namespace torch_ops
