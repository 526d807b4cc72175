// A sampler says which pixels each bin of a box reads along one axis, and with what weights. A bin
// reads the product of its taps along y and its taps along x. Host and device.
//
//   kReduction               how a bin's taps are combined
//   traits(sampling)         what a schedule needs to know beforehand
//   Sampler(sampling, extent)
//   for_each_tap(bin, emit)  calls emit(pixel, weight). No weight is 0, so a NaN or inf reaches
//   only
//                            the bins that sample it. Returns whether 0 takes part in a maximum
//                            over the bin: it is empty, or a sample or a corner was left out.
//   room_for_taps(bin)       their number or more, without visiting them. It may fall short for an
//                            adaptive bin that reaches past the map, unless `tiles_the_map`.
//
// The arithmetic follows torchvision's order of operations and must not be contracted into FMAs,
// since one ulp can move a ceil.
#pragma once

#include "core/portable.h"

namespace torch_ops::pool {

enum class Method : int8_t {
  kAverage,    // roi_align "avg"
  kSampleMax,  // roi_align "max"
  kCornerMax,  // roi_align "onnx_max"
  kPixelMax,   // roi_pool "max"
  kBilinear,   // roi_pool "bilinear"
  kResize,     // resized_crops
};

struct Sampling {
  Method method;
  bool aligned;    // roi_align's
  int ratio;       // roi_align's samples per bin and axis; 0 is adaptive
  bool antialias;  // kResize's
};

// A box along one axis, cut into `bins`, on a map of `pixels`.
template <class Real>
struct Extent {
  Real from, to;
  int bins, pixels;
};

template <class Real>
struct alignas(2 * sizeof(Real)) Tap {
  int32_t pixel;
  Real weight;
};

// How a bin's taps are combined.
enum class Reduction {
  kSum,          // of weight * value
  kMax,          // of value
  kWeightedMax,  // of weight * value
  kPairMax,      // of the sums of consecutive pairs of weight * value
};

struct SamplerTraits {
  int taps_per_bin = 0;         // at most; 0 if they grow with the bin
  int taps_per_pixel = 1;       // at most, where they grow
  bool repeats_pixels = false;  // within a bin
  bool tiles_the_map = false;   // neighbouring bins share one pixel at most, whatever the box
  bool is_relative = false;     // boxes run from 0 to 1 across the map

  TORCH_OPS_INLINE bool is_adaptive() const { return taps_per_bin == 0; }
};

}  // namespace torch_ops::pool
