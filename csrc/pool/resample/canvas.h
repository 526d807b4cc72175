// A batch of canvases, each with an image resized to a window of it. Host and device.
#pragma once

#include "pool/resample/axis.h"
#include "pool/result.h"

namespace torch_ops::resample {

// An image, and the window of the canvas that it is resized to.
struct Placed {
  Image image;
  Range<int> rows, columns;

  TORCH_OPS_INLINE bool shrinks() const {
    return rows.size() < image.height || columns.size() < image.width;
  }
};

struct Canvas {
  void* output;  // [count, channels, height, width]
  int64_t count, channels;
  int height, width;
  bool channels_last, antialias, flips_channels;
  Rounding rounding;
  // These two go by the result's channels. The border is in the result's units.
  pool::Epilogue epilogue;
  double borders[pool::kMaxNormalisedChannels];
  int border_count;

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

  int64_t element_bytes() const {
    int64_t bytes = 0;
    pool::with_output_type(epilogue.dtype, [&](auto element) { bytes = sizeof element; });
    return bytes;
  }
};

}  // namespace torch_ops::resample
