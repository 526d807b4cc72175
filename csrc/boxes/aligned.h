// Boxes whose sides follow the axes. Host and device.
#pragma once

#include "core/table.h"

namespace torch_ops {

inline constexpr int kX = 0, kY = 1;

// V is a scalar, or a vector with one box in each lane.
template <int kDimensions, class V>
struct Aligned {
  static constexpr int kAxes = kDimensions, kColumns = 2 * kAxes;
  using Value = V;
  template <class Other>
  using With = Aligned<kAxes, Other>;

  V low[kAxes], high[kAxes];

  // The low corner's columns come first.
  TORCH_OPS_INLINE V& operator[](int column) {
    return column < kAxes ? low[column] : high[column - kAxes];
  }
  TORCH_OPS_INLINE const V& operator[](int column) const {
    return column < kAxes ? low[column] : high[column - kAxes];
  }

  static TORCH_OPS_INLINE Aligned read(const Table& table, int64_t row, int first_column = 0) {
    Aligned box;
    TORCH_OPS_UNROLL
    for (int column = 0; column < kColumns; ++column)
      box[column] = table.at<V>(row, first_column + column);
    return box;
  }

  // The smallest aligned box that holds this one.
  TORCH_OPS_INLINE const Aligned& bounds() const { return *this; }

  TORCH_OPS_INLINE bool is_finite() const {
    V zero = 0;
    TORCH_OPS_UNROLL
    for (int column = 0; column < kColumns; ++column) zero += (*this)[column] - (*this)[column];
    return zero == 0;
  }
};

// (x1, y1, x2, y2)
template <class Real>
using Upright = Aligned<2, Real>;

}  // namespace torch_ops
