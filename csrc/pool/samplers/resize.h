// The triangle filter of a bilinear resize, which antialiasing widens when shrinking.
#pragma once

#include <cmath>

#include "pool/samplers/sampler.h"

namespace torch_ops::pool {

template <class Real>
class ResizeSampler {
 public:
  static constexpr Reduction kReduction = Reduction::kSum;
  static SamplerTraits traits(Sampling sampling) {
    SamplerTraits traits{sampling.antialias ? 0 : 2};
    traits.taps_per_pixel = 2;
    return traits;
  }

  TORCH_OPS_INLINE ResizeSampler(Sampling sampling, Extent<Real> extent)
      : antialias_(sampling.antialias),
        bins_(extent.bins),
        size_(extent.pixels),
        start_(extent.from),
        end_(extent.to) {}

  TORCH_OPS_INLINE int room_for_taps(int) const {
    if (!antialias_) return 2;
    return 2 * static_cast<int>(std::ceil(clamped<Real>((end_ - start_) / bins_, 1, size_))) + 2;
  }

  // The filter is cut to the pixels under the box and normalised there. Those off the map count as
  // zeros, and may be too many to visit, so the total comes from the two arithmetic series.
  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    const double step = (double{end_} - start_) / bins_,
                 radius = antialias_ ? larger(step, 1.0) : 1;
    const double centre = start_ + step * (bin + 0.5) - 0.5;
    const double first = larger<double>(std::floor(centre - radius) + 1, std::floor(start_));
    const double last = smaller<double>(std::ceil(centre + radius), std::ceil(end_)) - 1;
    const double peak = clamped(std::floor(centre), first - 1, last);
    const double total = (peak - first + 1) * (radius - centre + (first + peak) / 2) +
                         (last - peak) * (radius + centre - (peak + 1 + last) / 2);
    if (!(step > 0 && total > 0)) return true;
    const double share = 1 / total;
    const int end = static_cast<int>(clamped<double>(last + 1, 0, size_));
    TORCH_OPS_NO_UNROLL
    for (int pixel = static_cast<int>(clamped<double>(first, 0, size_)); pixel < end; ++pixel) {
      const auto weight = static_cast<Real>((radius - std::abs(pixel - centre)) * share);
      if (weight > 0) emit(pixel, weight);
    }
    return false;
  }

 private:
  bool antialias_;
  int bins_, size_;
  Real start_, end_;
};

}  // namespace torch_ops::pool
