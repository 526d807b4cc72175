// What the CPU's resizers take for each axis: that of a whole image, or of a box on one.
#pragma once

#include "pool/resample/axis.h"
#include "pool/samplers/resize.h"

namespace torch_ops::resample {

template <class Real>
class AxisFilter {
 public:
  AxisFilter() = default;
  AxisFilter(int source, int target, Rounding rounding, bool antialias = false)
      : axis_(source, target),
        rounding_(rounding),
        antialias_(antialias),
        box_{0, static_cast<Real>(source)} {}

  // Of the box from `from` to `to`, which starts in the first pixel and ends in the last, or
  // beyond.
  AxisFilter cropped(Real from, Real to) const {
    AxisFilter result = *this;
    result.is_cropped_ = true;
    result.box_ = {from, to};
    result.step_ = (double{to} - from) / target();
    return result;
  }

  bool operator==(const AxisFilter& other) const {
    return source() == other.source() && target() == other.target() &&
           rounding_ == other.rounding_ && antialias_ == other.antialias_ &&
           is_cropped_ == other.is_cropped_ && box_.begin == other.box_.begin &&
           box_.end == other.box_.end;
  }

  TORCH_OPS_INLINE int source() const { return axis_.source; }
  TORCH_OPS_INLINE int target() const { return axis_.target; }
  TORCH_OPS_INLINE bool shrinks() const { return box_.size() > target(); }
  TORCH_OPS_INLINE bool is_identity() const {
    return source() == target() && box_.begin == 0 && box_.end == source();
  }

  // At least as many as any pixel has.
  double most_taps() const {
    return antialias_ && shrinks() ? 2.0 * box_.size() / target() + 2 : 2;
  }

  // Whether `linear` gives the taps. Its weights add up to 1, so the box must be on the image.
  bool is_linear() const {
    return !(antialias_ && shrinks()) && box_.begin >= 0 && box_.size() > 0 && box_.end <= source();
  }

  TORCH_OPS_INLINE LinearTaps<Real> linear(int pixel) const {
    if (!is_cropped_ || is_identity()) return axis_.linear(pixel, rounding_);
    return axis_.linear_at(box_.begin + step_ * (pixel + 0.5) - 0.5);
  }

  // Calls emit(source pixel, weight) for consecutive pixels, with weights above 0. Returns what
  // those are to be multiplied by.
  template <class Emit>
  TORCH_OPS_INLINE Real for_each_tap(int pixel, Emit emit) const {
    if (is_cropped_) {
      pool::Sampling sampling{};
      sampling.antialias = antialias_;
      pool::ResizeSampler<Real>(sampling, {box_.begin, box_.end, target(), source()})
          .for_each_tap(pixel, emit);
      return 1;
    }
    const TriangleTaps<Real> taps = axis_.triangle(pixel);
    Real total = 0;
    for (int i = taps.pixels.begin; i < taps.pixels.end; ++i) {
      const Real weight = taps.weight(i);
      if (weight > 0) emit(i, weight);
      total += weight;
    }
    return 1 / total;
  }

 private:
  Axis<Real> axis_{};
  Rounding rounding_{};
  bool antialias_ = false, is_cropped_ = false;
  Range<Real> box_{};
  double step_ = 0;
};

}  // namespace torch_ops::resample
