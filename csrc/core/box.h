// Boxes, and reading them from a tensor of any real type. Host and device.
#pragma once

#include "core/dtype.h"

namespace torch_ops {

// V is a scalar or a vector.
template <class V>
struct Box {
  V x1, y1, x2, y2;
};

// A list or a matrix of numbers. Strides count elements.
struct Numbers {
  const void* data;
  int64_t rows, row_stride, column_stride;
  DType dtype;

  template <class Real = double>
  TORCH_OPS_INLINE Real at(int64_t row, int64_t column = 0) const {
    const int64_t index = row * row_stride + column * column_stride;
    return dtype == DType::kFloat32 ? static_cast<const float*>(data)[index]
                                    : static_cast<Real>(read_number(data, dtype, index));
  }

  template <class Real>
  TORCH_OPS_INLINE Box<Real> box(int64_t row, int first_column = 0) const {
    return {at<Real>(row, first_column), at<Real>(row, first_column + 1),
            at<Real>(row, first_column + 2), at<Real>(row, first_column + 3)};
  }
};

template <class Real>
TORCH_OPS_INLINE bool is_finite(Real value) {
  return value - value == 0;
}

template <class Real>
TORCH_OPS_INLINE bool is_finite(const Box<Real>& box) {
  return (box.x1 - box.x1) + (box.y1 - box.y1) + (box.x2 - box.x2) + (box.y2 - box.y2) == 0;
}

// Whether float32 holds every value of the type.
constexpr bool fits_float(DType type) {
  return type != DType::kFloat64 && type != DType::kInt32 && type != DType::kInt64 &&
         type != DType::kUInt32 && type != DType::kUInt64;
}

// Calls visit(Real{}) with the type that box arithmetic uses.
template <class Visit>
void with_real_type(bool is_double, Visit visit) {
  is_double ? visit(double{}) : visit(float{});
}

}  // namespace torch_ops
