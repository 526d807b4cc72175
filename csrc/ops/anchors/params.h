// One call of grid_anchors, and the value of each coordinate. Host and device.
#pragma once

#include <cmath>

#include "core/contexts.h"
#include "core/dtype.h"

namespace torch_ops::anchors {

struct Params {
  const void* base;  // [count, 4]
  int64_t count, row_stride, column_stride;
  void* output;  // [height, width, count, 4]
  int64_t height, width;
  double stride_y, stride_x;
  float quant_scale;
  DType dtype;
};

// One coordinate of an anchor, `cell` steps along that coordinate's axis. For int16 the result is
// already a whole number in range.
template <class T>
TORCH_OPS_INLINE RealFor<T> coordinate(const Params& params, int64_t anchor, int corner,
                                       int64_t cell) {
  using Real = RealFor<T>;
  const Real base = to_real(static_cast<const T*>(
      params.base)[anchor * params.row_stride + corner * params.column_stride]);
  const Real shift =
      static_cast<Real>(cell) * static_cast<Real>(corner % 2 ? params.stride_y : params.stride_x);
  if constexpr (std::is_same_v<T, int16_t>) {
    const float steps = std::round((base * params.quant_scale + shift) / params.quant_scale);
    return steps < 32767 ? larger(steps, -32768.0f) : 32767;
  } else {
    return base + shift;
  }
}

template <class Visit>
void with_anchor_type(DType type, Visit visit) {
  if (type == DType::kInt16) return visit(int16_t{});
  with_float_type(type, visit);
}

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::anchors
