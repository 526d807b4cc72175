// One call of deconv_upsample, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "core/divisor.h"
#include "core/dtype.h"

namespace torch_ops::upsample {

// Input index i goes to output index before + i * step.
struct SpreadAxis {
  Divisor<int64_t> output_size, step;
  int64_t input_size = 1, before = 0, input_stride = 0;  // the stride counts bytes

  // The input index that lands on `output`, or -1 where the fill value does.
  TORCH_OPS_INLINE int64_t source(int64_t output) const {
    int64_t index = output - before;
    return index >= 0 && step.take(index) == 0 && index < input_size ? index : -1;
  }

  bool is_unchanged() const {
    return step.value() == 1 && before == 0 && output_size.value() == input_size;
  }

  int64_t target(int64_t input) const { return before + input * step.value(); }

  // The input indices that land on a range of the output.
  Range<int64_t> landing_on(Range<int64_t> outputs) const {
    const auto count_before = [&](int64_t output) {
      return smaller(step.quotient(larger<int64_t>(output - before + step.value() - 1, 0)),
                     input_size);
    };
    return {count_before(outputs.begin), count_before(outputs.end)};
  }
};

// The output is dense planes of pixels. A pixel is one element, or all channels if channels_last.
struct Params {
  const char* input;
  char* output;
  SpreadAxis outer[3];  // outermost first; an unused one has size 1
  SpreadAxis y, x;
  int64_t planes, pixel_bytes;
  Pattern value;

  int64_t row_bytes() const { return x.output_size.value() * pixel_bytes; }
  int64_t output_bytes() const { return planes * y.output_size.value() * row_bytes(); }

  // The input plane that lands on an output plane, or null.
  TORCH_OPS_INLINE const char* source_plane(int64_t plane) const {
    int64_t offset = 0;
    TORCH_OPS_NO_UNROLL
    for (int i = 2; i >= 0; --i) {
      const int64_t index = outer[i].source(outer[i].output_size.take(plane));
      if (index < 0) return nullptr;
      offset += index * outer[i].input_stride;
    }
    return input + offset;
  }
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::upsample
