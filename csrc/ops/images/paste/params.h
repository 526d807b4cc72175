// One call of paste_masks, as the kernels of both devices receive it.
#pragma once

#include "boxes/aligned.h"
#include "core/contexts.h"

namespace torch_ops::paste {

struct Params {
  const void* masks;
  int64_t mask_stride, row_stride, column_stride;  // in elements
  int mask_height, mask_width;
  DType dtype;
  Table boxes;
  void* output;  // [boxes, height, width]: of the masks' type, or bool if thresholded
  int height, width;
  bool thresholded;
  double threshold;
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::paste
