// How a kernel finds the pixels that it reads, whatever their type.
#pragma once

#include "pool/params.h"

namespace torch_ops::pool {

// Some channels of one image of a map, or of the staging ring. Strides count elements.
struct Pixels {
  const void* data;
  int64_t channel_stride, row_stride, column_stride;
  int32_t row_mask;  // wraps rows around the ring

  TORCH_OPS_INLINE int64_t row_offset(int row) const { return (row & row_mask) * row_stride; }
};

TORCH_OPS_INLINE Pixels pixels_of(const FeatureMap& map, int64_t element_bytes, int64_t image,
                                  int64_t channel) {
  const int64_t first = image * map.image_stride + channel * map.channel_stride;
  return {static_cast<const char*>(map.data) + first * element_bytes, map.channel_stride,
          map.row_stride, map.column_stride, -1};
}

// with_pixel_type, for a type that is computed in Real.
template <class Real, class Visit>
void with_pixel_type_of(DType type, Visit visit) {
  with_pixel_type(type, [&](auto pixel) {
    if constexpr (std::is_same_v<RealFor<decltype(pixel)>, Real>) return visit(pixel);
    impossible();
  });
}

inline int64_t bytes_of(DType type) {
  int64_t bytes = 0;
  with_pixel_type(type, [&](auto pixel) { bytes = sizeof pixel; });
  return bytes;
}

}  // namespace torch_ops::pool
