// One call of region pooling, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/contexts.h"
#include "core/levels.h"
#include "core/table.h"
#include "pool/result.h"
#include "pool/samplers/sampler.h"

namespace torch_ops::pool {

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
  Table corners, indices;  // indices.data is null if every box is on `image`
  int64_t image;
  int first_column;
};

struct Params {
  FeatureMap levels[kMaxLevels];
  int level_count;
  double canonical_scale, canonical_level;
  const FeatureMap* image_maps;  // if not null, each image has a map of its own size
  DType dtype;
  int64_t images, channels, box_count;
  Sampling sampling;
  Epilogue epilogue;
  Destination output;

  // Every map that a box may be on.
  Range<const FeatureMap*> maps() const {
    if (image_maps) return {image_maps, image_maps + images};
    return {levels, levels + level_count};
  }

  int64_t output_size() const { return box_count * channels * output.bins(); }
};

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes);
void run(const CudaContext& context, const Params& params, const std::vector<BoxRows>& boxes);

}  // namespace torch_ops::pool
