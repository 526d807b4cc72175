// Where a mask lands, and which of its pixels each image pixel blends. Host and device.
//
// As in torchvision, the mask gets a border of zeros, its box grows to match and is cut to whole
// pixels, and the bordered mask is resized to that box.
#pragma once

#include <cmath>

#include "ops/images/paste/params.h"

namespace torch_ops::paste {

// Between pixel `first` of the bordered mask and the next.
template <class Real>
struct Blend {
  int first;
  Real fraction;

  template <class Value>
  TORCH_OPS_INLINE Real of(Value value) const {
    return (1 - fraction) * value(first) + fraction * value(first + 1);
  }
};

template <class Real>
struct Span {
  Range<int> pixels;  // of the image
  double origin;
  Real scale;

  TORCH_OPS_INLINE Blend<Real> blend(int pixel, int mask_size) const {
    const Real position = clamped<Real>(
        scale * (static_cast<Real>(pixel - origin) + Real{0.5}) - Real{0.5}, 0, mask_size + 1);
    const int first = static_cast<int>(position);
    return {first, position - first};
  }
};

template <class Real>
struct Placement {
  Span<Real> y, x;
  Real background;  // NaN for a box that is not finite
};

template <class Real, class Coordinate>
TORCH_OPS_INLINE Span<Real> find_span(const Params& params, Coordinate from, Coordinate to,
                                      int mask_size, int size) {
  constexpr Coordinate kLimit = 1e30;
  from = clamped(from, -kLimit, kLimit);
  to = clamped(to, -kLimit, kLimit);
  // torchvision grows both axes by the width's factor.
  const auto growth = static_cast<Coordinate>((params.mask_width + 2.0) / params.mask_width);
  const Coordinate half = (to - from) / 2 * growth, centre = (to + from) / 2;
  const double first = std::trunc(centre - half), end = std::trunc(centre + half) + 1.0;
  return {{static_cast<int>(clamped<double>(first, 0, size)),
           static_cast<int>(clamped<double>(larger(first, end), 0, size))},
          first,
          static_cast<Real>(mask_size + 2) / static_cast<Real>(larger(end - first, 1.0))};
}

template <class Real>
TORCH_OPS_INLINE Placement<Real> place(const Params& params, int64_t index) {
  const auto box = Upright<double>::read(params.boxes, index);
  if (!box.is_finite()) return {{}, {}, NAN};
  const auto span = [&](double from, double to, int mask_size, int size) {
    return params.boxes.dtype == DType::kFloat64
               ? find_span<Real>(params, from, to, mask_size, size)
               : find_span<Real>(params, static_cast<float>(from), static_cast<float>(to),
                                 mask_size, size);
  };
  return {span(box.low[kY], box.high[kY], params.mask_height, params.height),
          span(box.low[kX], box.high[kX], params.mask_width, params.width), 0};
}

// One row of a bordered mask. Reading it takes no branch.
template <class T>
struct MaskRow {
  const T* pixels;  // the nearest row of the mask itself
  int64_t stride;
  int width;
  bool is_border;

  TORCH_OPS_INLINE MaskRow(const Params& params, int64_t index, int y)
      : stride(params.column_stride),
        width(params.mask_width),
        is_border(y < 1 || y > params.mask_height) {
    pixels = static_cast<const T*>(params.masks) + index * params.mask_stride +
             clamped(y - 1, 0, params.mask_height - 1) * params.row_stride;
  }

  TORCH_OPS_INLINE RealFor<T> operator[](int x) const {
    const int nearest = clamped(x - 1, 0, width - 1);
    const RealFor<T> value = to_real(pixels[nearest * stride]);
    return is_border || nearest != x - 1 ? 0 : value;
  }
};

}  // namespace torch_ops::paste
