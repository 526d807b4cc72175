// One call of resize_masks, as the kernels of both devices receive it.
#pragma once

#include "boxes/aligned.h"
#include "core/contexts.h"
#include "pool/resample/axis.h"

namespace torch_ops::masks {

// The pixels of a mask's result that are computed. The others are 0.
struct Window {
  Range<int> rows, columns;
};

struct Params {
  resample::Image masks;  // a channel each
  int64_t count;
  int element_bytes;
  bool is_nearest;
  resample::Rounding rounding;
  double threshold;
  bool has_boxes;
  Table boxes;
  void* output;  // [count, height, width]: of the masks' type if is_nearest, else bool
  int height, width;

  int64_t output_bytes() const { return count * height * width * (is_nearest ? element_bytes : 1); }

  // Either both of its ranges are empty, or neither.
  TORCH_OPS_INLINE Window window(int64_t index) const {
    if (!has_boxes) return {{0, height}, {0, width}};
    const auto box = Upright<double>::read(boxes, index);
    const Window inside{between(box.low[kY], box.high[kY], height),
                        between(box.low[kX], box.high[kX], width)};
    return inside.rows.size() > 0 && inside.columns.size() > 0 ? inside : Window{};
  }

 private:
  // The pixels with from <= pixel < to, so none if either is NaN.
  static TORCH_OPS_INLINE Range<int> between(double from, double to, int size) {
    if (!(from < to)) return {};
    return {static_cast<int>(std::ceil(clamped<double>(from, 0, size))),
            static_cast<int>(std::ceil(clamped<double>(to, 0, size)))};
  }
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::masks
