// How far apart, and how unlike in length, two boxes' bounds can be along one axis if the boxes'
// IoU is t or more. A box's reach is set by its own size, so huge boxes cost the others nothing.
//
// Aligned: the IoU along one axis is at least the whole IoU. So lengths a and b share at least
// (a + b) t / (1 + t), which puts the centres at most (a + b)(1 - t) / (2 + 2t) apart, and
// b <= a / t.
//
// Rotated: no chord of a convex shape is above twice the mean, so a strip of width s holds at most
// 2s / b of it. The bounds thus share at least t max(a, b) / 2, and b <= 2a / t.
#pragma once

#include "boxes/rotated.h"

namespace torch_ops {

template <class Shape, class Real = typename Shape::Value>
class Reach {
 public:
  explicit Reach(Real threshold) {
    const Real t = threshold * kIouRounding + 0;  // -0 would turn a quotient negative
    least_ratio_ = kIsRotated<Shape> ? t / 2 : t;
    spread_ = (kIsRotated<Shape> ? Real{0.5} : (1 - t) / (2 + 2 * t)) * kReachRounding;
  }

  // Whether a box of this length can pair with any from `shortest` to `longest`.
  TORCH_OPS_INLINE bool can_pair(Real length, Real shortest, Real longest) const {
    return shortest * least_ratio_ <= length && length * least_ratio_ <= longest;
  }

  // The lengths, ends included, that can pair with this one.
  TORCH_OPS_INLINE Range<Real> lengths_near(Real length) const {
    return {length * least_ratio_, length / least_ratio_};
  }

  // From the centre of a box of this length to those of others of up to `longest`.
  TORCH_OPS_INLINE Real operator()(Real length, Real longest) const {
    const Real other = smaller(longest, length / least_ratio_);
    const Real distance = (length + other) * spread_;
    return kIsRotated<Shape> ? distance - larger(length, other) * least_ratio_ : distance;
  }

 private:
  // With u = 2^-24, a measure is off by under 3u per axis. The union is at least a third of the
  // terms that make it, so a computed IoU is off by under 12u per axis: 2e-6 in three dimensions.
  static constexpr Real kIouRounding = 1 - 1e-4;
  // The reach itself takes fewer than ten roundings.
  static constexpr Real kReachRounding = 1 + 1e-3;
  Real least_ratio_, spread_;
};

}  // namespace torch_ops
