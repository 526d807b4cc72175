// One call of region pooling, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/contexts.h"
#include "core/dtype.h"

namespace torch_ops::region_pool {

enum class Method : int8_t {
  kAverage,    // roi_align "avg"
  kSampleMax,  // roi_align "max"
  kCornerMax,  // roi_align "onnx_max"
  kPixelMax,   // roi_pool "max"
  kBilinear,   // roi_pool "bilinear"
};

struct Sampling {
  Method method;
  bool aligned;
  int ratio;  // samples per bin and axis; 0 is adaptive
};

// One level of a feature pyramid. Strides count elements.
struct FeatureMap {
  const void* data;
  int64_t image_stride, channel_stride, row_stride, column_stride;
  int height, width;
  double scale;
};

// Consecutive boxes that one tensor holds.
struct BoxRows {
  int64_t count;
  const void* corners;
  int64_t first_corner, row_stride, column_stride;
  const void* indices;  // null if every box is on `image`
  int64_t index_stride, image;
  DType corner_type, index_type;
};

inline constexpr int kMaxLevels = 8;

struct Params {
  FeatureMap levels[kMaxLevels];
  int level_count;
  DType dtype;
  int64_t images, channels, box_count;
  Sampling sampling;
  void* output;  // [box_count, channels, output_height, output_width]
  int output_height, output_width;
  bool channels_last;

  TORCH_OPS_INLINE int64_t bins() const { return int64_t{output_height} * output_width; }
  TORCH_OPS_INLINE int64_t output_size() const { return box_count * channels * bins(); }

  TORCH_OPS_INLINE int64_t output_index(int64_t box, int64_t channel, int64_t bin) const {
    return channels_last ? (box * bins() + bin) * channels + channel
                         : (box * channels + channel) * bins() + bin;
  }
};

// Masks pool to float32, everything else to its own type.
template <class T>
using OutputFor = std::conditional_t<sizeof(T) == 1, float, T>;

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes);
void run(const CudaContext& context, const Params& params, const std::vector<BoxRows>& boxes);

}  // namespace torch_ops::region_pool
