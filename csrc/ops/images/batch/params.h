// One call of resize_batch, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/contexts.h"
#include "pool/resample/axis.h"
#include "pool/result.h"

namespace torch_ops::batch {

// An image, and the window of the canvas that it is resized to.
struct Placed {
  resample::Image image;
  Range<int> rows, columns;

  TORCH_OPS_INLINE bool shrinks() const {
    return rows.size() < image.height || columns.size() < image.width;
  }

  // As (x1, y1, x2, y2).
  TORCH_OPS_INLINE void write_window(float* target) const {
    target[0] = static_cast<float>(columns.begin);
    target[1] = static_cast<float>(rows.begin);
    target[2] = static_cast<float>(columns.end);
    target[3] = static_cast<float>(rows.end);
  }
};

struct Params {
  int64_t count, channels;
  int64_t image_bytes;  // from one image to the next, where one Placed stands for them all
  bool antialias, flips_channels;
  // These two go by the result's channels. The border is in the result's units.
  pool::Epilogue epilogue;
  double borders[pool::kMaxNormalisedChannels];
  int border_count;
  void* output;  // [count, channels, height, width]
  int height, width;
  bool channels_last;
  float* placements;  // [count, 4]

  TORCH_OPS_INLINE double border(int64_t channel) const {
    return borders[border_count > 1 ? channel : 0];
  }

  // From the source's channel to the result's, or back.
  TORCH_OPS_INLINE int64_t counterpart(int64_t channel) const {
    return flips_channels ? channels - 1 - channel : channel;
  }

  TORCH_OPS_INLINE int64_t index(int64_t image, int64_t channel, int y, int x) const {
    if (channels_last) return ((image * height + y) * width + x) * channels + channel;
    return ((image * channels + channel) * height + y) * width + x;
  }

  TORCH_OPS_INLINE Placed in_batch(Placed first, int64_t image) const {
    first.image.data = static_cast<const char*>(first.image.data) + image * image_bytes;
    return first;
  }
};

// `images` holds one for each, or only the first of a batch whose windows are all the same.
void run(const CpuContext& context, const Params& params, const std::vector<Placed>& images);
void run(const CudaContext& context, const Params& params, const std::vector<Placed>& images);

}  // namespace torch_ops::batch
