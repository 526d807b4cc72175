// RoIPool's samplers.
#pragma once

#include <cmath>

#include "pool/samplers/sampler.h"

namespace torch_ops::pool {

// Every whole pixel that a bin touches. Under kSum it is ps_roi_pool's mean, for which a box ends
// before its far corner, and the map before its last pixel.
template <class Real, Reduction kCombined = Reduction::kMax>
class PixelSampler {
 public:
  static constexpr Reduction kReduction = kCombined;
  static SamplerTraits traits(Sampling) {
    SamplerTraits traits;
    traits.tiles_the_map = true;
    return traits;
  }

  TORCH_OPS_INLINE PixelSampler(Sampling, Extent<Real> extent)
      : size_(extent.pixels - kIsMean), start_(std::round(extent.from)) {
    const double length = double{std::round(extent.to)} - start_ + !kIsMean;
    bin_ = static_cast<Real>(larger(length, 1.0)) / extent.bins;
  }

  TORCH_OPS_INLINE int room_for_taps(int bin) const { return larger(pixels_of(bin).size(), 0); }

  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    const auto [begin, end] = pixels_of(bin);
    const Real weight = kIsMean ? Real{1} / larger(end - begin, 1) : Real{1};
    TORCH_OPS_NO_UNROLL
    for (int pixel = begin; pixel < end; ++pixel) emit(pixel, weight);
    return begin >= end;
  }

  TORCH_OPS_INLINE Range<int> pixels_of(int bin) const {
    const auto on_map = [&](Real edge) {
      return static_cast<int>(clamped<double>(double{edge} + start_, 0, size_));
    };
    return {on_map(std::floor(bin * bin_)), on_map(std::ceil((bin + 1) * bin_))};
  }

 private:
  static constexpr bool kIsMean = kReduction == Reduction::kSum;

  int size_;
  Real start_, bin_;
};

// One sample per bin, from the box's first edge to its last.
template <class Real>
class BilinearSampler {
 public:
  static constexpr Reduction kReduction = Reduction::kSum;
  static SamplerTraits traits(Sampling) {
    SamplerTraits traits{2};
    traits.is_relative = true;
    return traits;
  }

  TORCH_OPS_INLINE BilinearSampler(Sampling, Extent<Real> extent)
      : bins_(extent.bins), size_(extent.pixels) {
    const Real from = extent.from, to = extent.to, last = size_ - 1;
    start_ = from * last;
    end_ = bins_ > 1 ? to * last : Real{0.5} * (from + to) * last;
    bin_ = bins_ > 1 ? (to - from) * last / (bins_ - 1) : 0;
  }

  TORCH_OPS_INLINE int room_for_taps(int) const { return 2; }

  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    // Stepping to the last sample could round past the edge of the map.
    const Real position = bin == bins_ - 1 ? end_ : bin * bin_ + start_;
    if (!(position >= 0 && position <= size_ - 1)) return true;
    const int pixel = static_cast<int>(position);
    const Real fraction = position - pixel;
    emit(pixel, 1 - fraction);
    if (fraction > 0) emit(pixel + 1, fraction);
    return false;
  }

 private:
  int bins_, size_;
  Real start_, end_, bin_;
};

}  // namespace torch_ops::pool
