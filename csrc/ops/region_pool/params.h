// One call of region pooling, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/box.h"
#include "core/contexts.h"

namespace torch_ops::region_pool {

enum class Method : int8_t {
  kAverage,    // roi_align "avg"
  kSampleMax,  // roi_align "max"
  kCornerMax,  // roi_align "onnx_max"
  kPixelMax,   // roi_pool "max"
  kBilinear,   // roi_pool "bilinear"
  kResize,     // resized_crops; adaptive means antialiased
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
  float level;  // -log2(scale)
};

// Consecutive boxes that one tensor holds.
struct BoxRows {
  Numbers corners, indices;  // indices.data is null if every box is on `image`
  int64_t image;
  int first_column;
};

inline constexpr int kMaxLevels = 8;

inline constexpr int kMaxNormalisedChannels = 32;

// Applied to each pooled value. One gain and bias serve every channel, and none change nothing.
struct Normalisation {
  double gains[kMaxNormalisedChannels], biases[kMaxNormalisedChannels];
  int count;

  template <class Real>
  TORCH_OPS_INLINE Real gain(int64_t channel) const {
    return static_cast<Real>(gains[count > 1 ? channel : 0]);
  }
  template <class Real>
  TORCH_OPS_INLINE Real bias(int64_t channel) const {
    return static_cast<Real>(biases[count > 1 ? channel : 0]);
  }
};

struct Params {
  FeatureMap levels[kMaxLevels];
  int level_count;
  double canonical_scale, canonical_level;
  const FeatureMap* image_maps;  // if not null, each image has a map of its own size
  DType dtype;
  int64_t images, channels, box_count;
  Sampling sampling;
  void* output;  // [box_count, channels, output_height, output_width]
  int output_height, output_width;
  bool channels_last;
  DType output_type;
  Normalisation normalisation;

  TORCH_OPS_INLINE int64_t bins() const { return int64_t{output_height} * output_width; }
  TORCH_OPS_INLINE int64_t output_size() const { return box_count * channels * bins(); }

  TORCH_OPS_INLINE int64_t output_index(int64_t box, int64_t channel, int64_t bin) const {
    return channels_last ? (box * bins() + bin) * channels + channel
                         : (box * channels + channel) * bins() + bin;
  }
};

template <class Visit>
TORCH_OPS_INLINE void with_output_type(DType type, Visit visit) {
  type == DType::kUInt8 ? visit(uint8_t{}) : with_float_type(type, visit);
}

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes);
void run(const CudaContext& context, const Params& params, const std::vector<BoxRows>& boxes);

}  // namespace torch_ops::region_pool
