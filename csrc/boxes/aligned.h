// Boxes whose sides follow the axes. Host and device.
//
// Suppression, IoU and matching take a Shape: a box type with the members of Aligned, and overloads
// of measure and intersection in overlap.h.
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

  // How far apart, along one axis, the centres of two boxes' bounds can be if their IoU is above t.
  //
  // The IoU along one axis is at least the whole IoU. So lengths a and b share more than
  // (a + b) t / (1 + t), which puts the centres less than (a + b)(1 - t) / (2 + 2t) apart, and
  // b < a / t. A box's reach is thus set by its own size: huge boxes cost the others nothing.
  class Reach {
   public:
    explicit Reach(V threshold)
        : threshold_(threshold * kIouRounding),
          spread_((1 - threshold_) / (2 + 2 * threshold_) * kReachRounding) {}

    // From a box of this length to others of up to `longest`.
    TORCH_OPS_INLINE V operator()(V length, V longest) const {
      return (length + smaller(longest, length / threshold_)) * spread_;
    }

   private:
    // With u = 2^-24, a measure is off by under 3u per axis. The union is at least a third of the
    // terms that make it, so a computed IoU is off by under 12u per axis: 2e-6 in three dimensions.
    static constexpr V kIouRounding = 1 - 1e-4;
    // The reach itself takes fewer than ten roundings.
    static constexpr V kReachRounding = 1 + 1e-3;
    V threshold_, spread_;
  };
};

// (x1, y1, x2, y2)
template <class Real>
using Upright = Aligned<2, Real>;

// Calls visit(Shape{}) with the shape of a call's boxes.
template <class Visit>
void with_shape(bool is_double, Visit visit) {
  with_real_type(is_double, [&](auto real) { visit(Upright<decltype(real)>{}); });
}

}  // namespace torch_ops
