// Where many of roi_pool's bins overlap, a second map holds the maximum of every 2x2 window of the
// first. Bins that read it need as few as a quarter of the taps.
#pragma once

#include <vector>

#include "core/scratch.h"
#include "pool/region.h"
#include "pool/samplers/pool.h"

namespace torch_ops::pool {

// roi_pool has no pyramid, so its second level is free for that map.
inline constexpr int8_t kWindowLevel = 1;

// Covers each of PixelSampler's bins with windows, of which the last two may overlap.
template <class Real>
class WindowSampler {
 public:
  TORCH_OPS_INLINE WindowSampler(Sampling sampling, Extent<Real> extent)
      : pixels_(sampling, extent) {}

  // Whether no bin of the region is just one pixel high or wide.
  static bool covers(const Params& params, const Region<Real>& region) {
    for (const bool along_y : {true, false}) {
      const Extent<Real> extent = extent_of(params, region, along_y);
      const PixelSampler<Real> pixels(params.sampling, extent);
      for (int bin = 0; bin < extent.bins; ++bin) {
        if (pixels.pixels_of(bin).size() == 1) return false;
      }
    }
    return true;
  }

  template <class Emit>
  TORCH_OPS_INLINE bool for_each_tap(int bin, Emit&& emit) const {
    const auto [begin, end] = pixels_.pixels_of(bin);
    for (int pixel = begin; pixel < end; pixel += 2) emit(smaller(pixel, end - 2), Real{1});
    return begin >= end;
  }

 private:
  PixelSampler<Real> pixels_;
};

// If it pays, makes the map in `memory`, enters it in params.levels and returns true.
bool add_windows(Params& params, const std::vector<BoxRows>& boxes, Scratch& memory);

}  // namespace torch_ops::pool
