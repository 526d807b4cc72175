// A list or a matrix of numbers, of any real type and strides. Host and device.
#pragma once

#include "core/dtype.h"

namespace torch_ops {

// It has `count` rows. Strides count elements.
struct Table {
  const void* data;
  int64_t count, row_stride, column_stride;
  DType dtype;

  template <class Real = double>
  TORCH_OPS_INLINE Real at(int64_t row, int64_t column = 0) const {
    const int64_t index = row * row_stride + column * column_stride;
    return dtype == DType::kFloat32 ? static_cast<const float*>(data)[index]
                                    : static_cast<Real>(read_number(data, dtype, index));
  }
};

}  // namespace torch_ops
