// Where RoIAlign's samples lie along one axis.
#pragma once

#include <cmath>

#include "core/check.h"
#include "pool/samplers/sampler.h"

namespace torch_ops::pool {

template <class Real>
class SampleGrid {
 public:
  TORCH_OPS_INLINE SampleGrid(Sampling sampling, Extent<Real> extent)
      : adaptive_(sampling.ratio == 0), bins_(extent.bins), size_(extent.pixels) {
    const Real offset = sampling.aligned ? 0.5 : 0;
    start_ = extent.from - offset;
    end_ = extent.to - offset;
    bin_ = (sampling.aligned ? end_ - start_ : larger<Real>(end_ - start_, 1)) / bins_;
    samples_ = adaptive_ ? larger<Real>(std::ceil(bin_), 0) : sampling.ratio;
  }

  // In a bin, on the map or not.
  TORCH_OPS_INLINE Real samples() const { return samples_; }

  // For a sampler whose adaptive bins have this many taps for each pixel that they span.
  TORCH_OPS_INLINE int room_for_taps(int per_pixel) const {
    if (!adaptive_) return 2 * static_cast<int>(samples_);
    return per_pixel * static_cast<int>(std::ceil(clamped<Real>(bin_, 1, size_))) + 2;
  }

  // Calls visit(pixel, fraction) for the samples on the map, in rising order. A sample lies
  // `fraction` of the way to the next pixel. Returns whether any was left out or none exists.
  template <class Visit>
  TORCH_OPS_INLINE bool for_each_sample(int bin, Visit visit) const {
    const Samples near = samples_near_map(bin);
    int visited = 0;
    TORCH_OPS_NO_UNROLL
    for (int k = near.indices.begin; k < near.indices.end; ++k) {
      const int i = bin_ < 0 ? near.indices.end - 1 - k : k;
      const Real position = near.origin + (i + Real{0.5}) * near.span / near.divisor;
      if (!(position >= -1 && position <= size_)) continue;
      const Real inside = clamped<Real>(position, 0, size_ - 1);
      const int pixel = static_cast<int>(inside);
      visit(pixel, inside - pixel);
      ++visited;
    }
    return visited == 0 || visited < samples_;
  }

 private:
  // Sample i lies at origin + (i + 0.5) * span / divisor. Those not in `indices` miss the map.
  struct Samples {
    Real origin, span, divisor;
    Range<int> indices;
  };

  // An adaptive box can have any number of samples, but only about two per pixel fall on the map.
  TORCH_OPS_INLINE Samples samples_near_map(int bin) const {
    constexpr int kMargin = 16;  // samples; more than rounding can move one below kAxisLimit
    const Real origin = start_ + bin * bin_;
    if (!adaptive_ || samples_ <= 2 * kMargin) {
      return {origin, bin_, samples_, {0, static_cast<int>(samples_)}};
    }
    if (larger(-start_, end_) > kAxisLimit) return far_samples_near_map(bin);
    const Real density = samples_ / bin_;
    const Real first = clamped<Real>((-1 - origin) * density - kMargin, 0, samples_);
    const Real last = clamped<Real>((size_ - origin) * density + kMargin, 0, samples_);
    return {origin, bin_, samples_, {static_cast<int>(first), static_cast<int>(last)}};
  }

  // Counted from a corner this far away, samples would collapse onto each other in Real and their
  // indices overflow, so count from the edge of the map.
  TORCH_OPS_INLINE Samples far_samples_near_map(int bin) const {
    const double length = (double{end_} - start_) / bins_;
    const double step = length / std::ceil(length);
    const double end = start_ + (bin + 1) * length;
    double origin = start_ + bin * length;
    if (origin < -2) {
      const double skipped = (-2 - origin) / step;
      origin = -2 - (skipped - std::floor(skipped)) * step;
    }
    const double count = std::round((smaller(end, size_ + 2.0) - origin) / step);
    return {static_cast<Real>(origin),
            static_cast<Real>(step),
            1,
            {0, static_cast<int>(larger(count, 0.0))}};
  }

  bool adaptive_;
  int bins_, size_;
  Real start_, end_, bin_, samples_;
};

}  // namespace torch_ops::pool
