// One call of heatmaps_to_keypoints, as the kernels of both devices receive it.
#pragma once

#include "boxes/aligned.h"
#include "core/contexts.h"
#include "pool/resample/axis.h"

namespace torch_ops::keypoints {

struct Params {
  resample::Image maps;  // of the first box, a channel for each keypoint
  int64_t box_stride, keypoints;
  Table boxes;
  float* points;  // [boxes, keypoints, 3]
  float* scores;  // [boxes, keypoints]

  template <class T>
  TORCH_OPS_INLINE const T* row(int64_t box, int64_t keypoint, int y) const {
    return maps.row<T>(keypoint, y) + box * box_stride;
  }
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::keypoints
