// From a network's outputs to boxes, in torchvision's order of operations. Host and device.
#pragma once

#include <cmath>

#include "boxes/aligned.h"

namespace torch_ops {

// (dx, dy, dw, dh): a shift in units of the anchor's size, and the logarithm of a factor.
template <class Real>
struct Deltas {
  Real shift[2], growth[2];

  TORCH_OPS_INLINE bool is_finite() const {
    return Upright<Real>{{shift[kX], shift[kY]}, {growth[kX], growth[kY]}}.is_finite();
  }

  // `extra` is overlap.h's.
  TORCH_OPS_INLINE Upright<Real> applied_to(const Upright<Real>& anchor, Real extra) const {
    constexpr Real kMaxGrowth = 4.135166556742356;  // log(1000 / 16)
    Upright<Real> box;
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Real length = anchor.high[axis] - anchor.low[axis] + extra;
      const Real centre = shift[axis] * length + (anchor.low[axis] + Real{0.5} * length);
      const Real half = Real{0.5} * (std::exp(smaller(growth[axis], kMaxGrowth)) * length);
      box.low[axis] = centre - half;
      box.high[axis] = centre + half - extra;
    }
    return box;
  }
};

// From the distances of the four sides to the anchor's centre, in units of its size.
template <class Real>
TORCH_OPS_INLINE Upright<Real> at_distances(Upright<Real> box, const Upright<Real>& anchor) {
  TORCH_OPS_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    const Real centre = Real{0.5} * (anchor.low[axis] + anchor.high[axis]);
    const Real length = anchor.high[axis] - anchor.low[axis];
    box.low[axis] = centre - box.low[axis] * length;
    box.high[axis] = centre + box.high[axis] * length;
  }
  return box;
}

template <class Real>
TORCH_OPS_INLINE Upright<Real> clipped(Upright<Real> box, Real width, Real height, Real extra) {
  TORCH_OPS_UNROLL
  for (int column = 0; column < 4; ++column)
    box[column] = clamped<Real>(box[column], 0, (column % 2 == kX ? width : height) - extra);
  return box;
}

template <class Real>
TORCH_OPS_INLINE bool has_sides_of(const Upright<Real>& box, Real least, Real extra) {
  return box.high[kX] - box.low[kX] + extra >= least && box.high[kY] - box.low[kY] + extra >= least;
}

}  // namespace torch_ops
