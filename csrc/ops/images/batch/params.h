// One call of resize_batch, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/contexts.h"
#include "pool/resample/canvas.h"

namespace torch_ops::batch {

using resample::Placed;

struct Params : resample::Canvas {
  int64_t image_bytes;  // from one image of a batch to the next
  float* placements;    // [count, 4]

  TORCH_OPS_INLINE Placed in_batch(Placed first, int64_t image) const {
    first.image.data = static_cast<const char*>(first.image.data) + image * image_bytes;
    return first;
  }

  TORCH_OPS_INLINE void write_placement(int64_t image, const Placed& placed) const {
    float* const target = placements + 4 * image;
    target[0] = static_cast<float>(placed.columns.begin);
    target[1] = static_cast<float>(placed.rows.begin);
    target[2] = static_cast<float>(placed.columns.end);
    target[3] = static_cast<float>(placed.rows.end);
  }
};

// `images` holds one for each, or only the first of a batch whose windows are all the same.
void run(const CpuContext& context, const Params& params, const std::vector<Placed>& images);
void run(const CudaContext& context, const Params& params, const std::vector<Placed>& images);

}  // namespace torch_ops::batch
