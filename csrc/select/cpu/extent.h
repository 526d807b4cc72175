// All that a grid needs of boxes: their bounds' centres and lengths along each axis.
#pragma once

#include <cmath>
#include <limits>

#include "boxes/reach.h"
#include "select/cpu/cuts.h"

namespace torch_ops::select {

// What a grid goes by. Lengths part the boxes that lie on top of one another.
enum class Key { kCentre, kLength };

// A box is thin along an axis on which it is shorter than this much of its longest side.
inline constexpr float kThin = 1.0f / 16;

template <class Shape>
class Extent {
 public:
  using Real = typename Shape::Value;

  TORCH_OPS_INLINE Extent(const Shape& box, Real extra) : bounds_(box.bounds()), extra_(extra) {}

  TORCH_OPS_INLINE Real length(int axis) const {
    return bounds_.high[axis] - bounds_.low[axis] + extra_;
  }

  TORCH_OPS_INLINE Real position(Key key, int axis) const {
    return key == Key::kCentre ? bounds_.low[axis] / 2 + bounds_.high[axis] / 2 : length(axis);
  }

  // The positions, ends included, of the boxes of up to `longest` that this one could suppress.
  TORCH_OPS_INLINE Range<Real> window(Key key, int axis, const Reach<Shape>& reach,
                                      Real longest) const {
    if (key == Key::kLength) return reach.lengths_near(length(axis));
    const Real middle = position(key, axis);
    // Two centres and one sum are rounded.
    const Real rounding = 4 * std::numeric_limits<Real>::epsilon() * std::abs(middle);
    const Real distance = reach(length(axis), longest) + rounding;
    return {middle - distance, middle + distance};
  }

  // Whether it has a finite, positive measure, without which it overlaps nothing.
  TORCH_OPS_INLINE bool is_solid() const {
    Real least = length(0), product = length(0);
    TORCH_OPS_UNROLL
    for (int axis = 1; axis < Shape::kAxes; ++axis) {
      least = smaller(least, length(axis));
      product *= length(axis);
    }
    return least > 0 && is_finite(product);
  }

 private:
  const Aligned<Shape::kAxes, Real>& bounds_;
  Real extra_;
};

// Some of a problem's boxes, by their indices. There is at least one.
template <class Shape>
struct Members {
  using Real = typename Shape::Value;

  const Shape* boxes;
  int32_t* indices;
  size_t count;
  Real extra;

  TORCH_OPS_INLINE Extent<Shape> operator[](size_t i) const { return {boxes[indices[i]], extra}; }

  // Calls visit(first, positions) for each four, where positions(key, axis, into) gives those of
  // Extent. The last box fills the lanes that are left over.
  template <class Visit>
  TORCH_OPS_INLINE void by_fours(Visit visit) const {
    for (size_t first = 0; first < count; first += kFour) {
      const Aligned<Shape::kAxes, Real>* four[kFour];
      TORCH_OPS_UNROLL
      for (int i = 0; i < kFour; ++i)
        four[i] = &boxes[indices[smaller(first + i, count - 1)]].bounds();
      visit(first, [&](Key key, int axis, Four<Real>& into) __attribute__((always_inline)) {
        const Four<Real> low{four[0]->low[axis], four[1]->low[axis], four[2]->low[axis],
                             four[3]->low[axis]},
            high{four[0]->high[axis], four[1]->high[axis], four[2]->high[axis],
                 four[3]->high[axis]};
        into = key == Key::kCentre ? low / 2 + high / 2 : high - low + extra;
      });
    }
  }
};

// The lengths of some boxes.
template <class Shape>
struct Survey {
  using Real = typename Shape::Value;
  static constexpr int kAxes = Shape::kAxes;

  Real shortest[kAxes], longest[kAxes];
  bool are_plain = true;  // solid, and not thin

  [[gnu::noinline]] explicit Survey(const Members<Shape> members) {
    using V = Four<Real>;
    V least[kAxes], most[kAxes] = {}, zero{};
    for (V& each : least) each = zero + std::numeric_limits<Real>::infinity();
    auto plain = zero == zero;
    members.by_fours([&](size_t, auto positions) __attribute__((always_inline)) {
      V lengths[kAxes], product = zero + 1;
      TORCH_OPS_UNROLL
      for (int axis = 0; axis < kAxes; ++axis) {
        V& length = lengths[axis];
        positions(Key::kLength, axis, length);
        least[axis] = least[axis] < length ? least[axis] : length;
        most[axis] = most[axis] > length ? most[axis] : length;
        product *= length;
        TORCH_OPS_UNROLL
        for (int other = 0; other < axis; ++other)
          plain &= (length > lengths[other] * kThin) & (lengths[other] > length * kThin);
      }
      plain &= product - product == zero;
    });
    for (int axis = 0; axis < kAxes; ++axis) {
      shortest[axis] = least[axis][0];
      longest[axis] = most[axis][0];
      for (int i = 0; i < kFour; ++i) {
        shortest[axis] = smaller<Real>(shortest[axis], least[axis][i]);
        longest[axis] = larger<Real>(longest[axis], most[axis][i]);
        are_plain &= plain[i] != 0;
      }
    }
  }
};

}  // namespace torch_ops::select
