// One call of generate_proposals, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "select/selection.h"

namespace torch_ops::proposals {

inline constexpr int kMaxLevels = 8;

// A network's output, [N, channels, H, W]. Strides count elements.
struct Head {
  const void* data;
  int64_t image_stride, channel_stride, row_stride, column_stride;
  DType dtype;
};

// Candidates are numbered as their anchors are: by y, then x, then shape.
struct Level {
  Head scores, deltas;
  Table anchors;
  int32_t shapes, height, width;
};

struct Params {
  Level levels[kMaxLevels];
  Table image_sizes;
  select::Selection selection;
  double min_size;
  bool is_double;
  void *rois, *scores;
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::proposals
