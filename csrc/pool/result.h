// What happens to a pooled value, and where it goes. Host and device.
#pragma once

#include "core/dtype.h"

namespace torch_ops::pool {

inline constexpr int kMaxNormalisedChannels = 32;

// A value is multiplied by a gain, gets a bias, and is converted to `dtype`.
struct Epilogue {
  double gains[kMaxNormalisedChannels], biases[kMaxNormalisedChannels];
  int count;  // one gain and bias serve every channel, and none change nothing
  DType dtype;

  template <class Real>
  TORCH_OPS_INLINE Real gain(int64_t channel) const {
    return static_cast<Real>(gains[count > 1 ? channel : 0]);
  }
  template <class Real>
  TORCH_OPS_INLINE Real bias(int64_t channel) const {
    return static_cast<Real>(biases[count > 1 ? channel : 0]);
  }
};

template <class Visit>
TORCH_OPS_INLINE void with_output_type(DType type, Visit visit) {
  if (type == DType::kUInt8) return visit(uint8_t{});
  with_float_type(type, visit);
}

// [box, channel, row, column], at any alignment. Strides count elements, and a bin is numbered
// row * width + column. The channels' stride is 1 if channels_last, and else the bins' is.
struct Destination {
  void* data;
  int height, width;
  bool channels_last;
  int64_t box_stride, channel_stride, bin_stride;

  TORCH_OPS_INLINE int64_t bins() const { return int64_t{height} * width; }

  TORCH_OPS_INLINE int64_t index(int64_t box, int64_t channel, int64_t bin) const {
    return box * box_stride + channel * channel_stride + bin * bin_stride;
  }
};

}  // namespace torch_ops::pool
