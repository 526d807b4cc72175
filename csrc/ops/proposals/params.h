// One call of generate_proposals, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "core/levels.h"
#include "select/selection.h"

namespace torch_ops::proposals {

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

  // Value `i` of the `count` that a head has for a candidate.
  template <class Real>
  TORCH_OPS_INLINE Real at(const Head& head, int64_t image, int32_t index, int64_t count,
                           int i) const {
    const int32_t cell = index / shapes, shape = index % shapes, y = cell / width, x = cell % width;
    const int64_t offset = image * head.image_stride + (shape * count + i) * head.channel_stride +
                           y * head.row_stride + x * head.column_stride;
    return read_as<Real>(head.data, head.dtype, offset);
  }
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
