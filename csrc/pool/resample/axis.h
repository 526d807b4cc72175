// Resizing a whole image along one axis: which pixels each pixel of the result reads, and with what
// weights. Host and device.
//
// Positions are rounded as in F.interpolate. On a side of 1000 pixels, any other rounding moves the
// result by more than 1e-5.
#pragma once

#include <cmath>

#include "core/dtype.h"

namespace torch_ops::resample {

// [channel, row, column]. Strides count elements.
struct Image {
  const void* data;
  int64_t channel_stride, row_stride, column_stride;
  int height, width;
  DType dtype;

  template <class T>
  TORCH_OPS_INLINE const T* row(int64_t channel, int y) const {
    return static_cast<const T*>(data) + channel * channel_stride + y * row_stride;
  }
};

// Of scale * (pixel + 0.5) - 0.5.
enum class Rounding : int8_t { kFused, kTwice };

// `second` is `first` or the next pixel.
template <class Real>
struct LinearTaps {
  int first, second;
  Real first_weight, second_weight;
};

// The weights are not normalised, and those at the ends may be 0.
template <class Real>
struct TriangleTaps {
  Range<int> pixels;
  Real centre, slope;

  TORCH_OPS_INLINE Real weight(int pixel) const {
    return larger<Real>(1 - std::abs((pixel - centre + Real{0.5}) * slope), 0);
  }
};

// Between pixel `cell`, which may be -1, and the next. It reads one more pixel on either side.
template <class Real>
struct CubicPosition {
  int cell;
  Real fraction;
};

template <class Real>
struct Axis {
  int source, target;  // sizes
  Real scale;

  Axis() = default;
  TORCH_OPS_INLINE Axis(int source, int target)
      : source(source), target(target), scale(static_cast<Real>(source) / target) {}

  TORCH_OPS_INLINE int nearest(int pixel) const {
    return smaller(static_cast<int>(pixel * scale), source - 1);
  }

  // Unless the axis shrinks, these are the triangle's taps too.
  TORCH_OPS_INLINE LinearTaps<Real> linear(int pixel, Rounding rounding) const {
    // Halves, since a weight of 0 would turn inf into NaN.
    if (source == target) return {pixel, pixel, Real{0.5}, Real{0.5}};
    return linear_at(rounding == Rounding::kTwice ? centre(pixel) - Real{0.5} : position(pixel));
  }

  template <class Position>
  TORCH_OPS_INLINE LinearTaps<Real> linear_at(Position at) const {
    at = larger<Position>(at, 0);
    const int first = smaller(static_cast<int>(at), source - 1);
    const Real fraction = smaller<Real>(static_cast<Real>(at - first), 1);
    return {first, smaller(first + 1, source - 1), 1 - fraction, fraction};
  }

  TORCH_OPS_INLINE TriangleTaps<Real> triangle(int pixel) const {
    const Real radius = larger<Real>(scale, 1), at = smaller<Real>(centre(pixel), source);
    const int first = clamped(static_cast<int>(at - radius + Real{0.5}), 0, source - 1);
    const int end = clamped(static_cast<int>(at + radius + Real{0.5}), first + 1, source);
    return {{first, end}, at, 1 / radius};
  }

  TORCH_OPS_INLINE CubicPosition<Real> cubic(int pixel) const {
    const Real at = position(pixel);
    const int cell = at < 0 ? -1 : smaller(static_cast<int>(at), source - 1);
    return {cell, smaller<Real>(at - cell, 1)};
  }

 private:
  TORCH_OPS_INLINE Real centre(int pixel) const { return scale * (pixel + Real{0.5}); }
  TORCH_OPS_INLINE Real position(int pixel) const {
    return std::fma(scale, pixel + Real{0.5}, Real{-0.5});
  }
};

}  // namespace torch_ops::resample
