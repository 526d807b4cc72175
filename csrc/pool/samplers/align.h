// RoIAlign's samplers: bilinear samples on a grid, averaged or under one of two maxima.
#pragma once

#include "pool/samplers/sample_grid.h"

namespace torch_ops::pool {

template <class Real>
class AverageSampler {
 public:
  static constexpr Reduction kReduction = Reduction::kSum;
  static SamplerTraits traits(Sampling sampling) { return {2 * sampling.ratio}; }

  TORCH_OPS_INLINE AverageSampler(Sampling sampling, Extent<Real> extent)
      : grid_(sampling, extent) {}

  TORCH_OPS_INLINE int room_for_taps(int) const { return grid_.room_for_taps(1); }

  // Neighbouring samples share pixels, so their weights are merged into one tap per pixel.
  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    const Real share = 1 / larger<Real>(grid_.samples(), 1);
    int current = 0;
    Real weight = 0, next_weight = 0;
    const auto advance = [&] {
      if (weight > 0) emit(current, weight * share);
      weight = next_weight;
      next_weight = 0;
      ++current;
    };
    const bool includes_zero = grid_.for_each_sample(bin, [&](int pixel, Real fraction) {
      if (pixel > current) advance();
      if (pixel > current) advance();
      current = pixel;
      weight += 1 - fraction;
      next_weight += fraction;
    });
    advance();
    advance();
    return includes_zero;
  }

 private:
  SampleGrid<Real> grid_;
};

// The largest sample under kPairMax, for which every sample is two taps. The largest weighted
// corner under kWeightedMax.
template <class Real, Reduction kMaximum>
class CornerSampler {
 public:
  static constexpr Reduction kReduction = kMaximum;
  static SamplerTraits traits(Sampling sampling) {
    SamplerTraits traits{2 * sampling.ratio};
    traits.taps_per_pixel = 4;  // samples can be half a pixel apart
    traits.repeats_pixels = true;
    return traits;
  }

  TORCH_OPS_INLINE CornerSampler(Sampling sampling, Extent<Real> extent)
      : grid_(sampling, extent) {}

  TORCH_OPS_INLINE int room_for_taps(int) const { return grid_.room_for_taps(2); }

  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    bool dropped_corner = false;
    const bool dropped_sample = grid_.for_each_sample(bin, [&](int pixel, Real fraction) {
      if (fraction > 0) {
        emit(pixel, 1 - fraction);
        emit(pixel + 1, fraction);
      } else if (kReduction == Reduction::kPairMax) {
        emit(pixel, Real{0.5});
        emit(pixel, Real{0.5});
      } else {
        emit(pixel, Real{1});
        dropped_corner = true;
      }
    });
    return dropped_sample || dropped_corner;
  }

 private:
  SampleGrid<Real> grid_;
};

}  // namespace torch_ops::pool
