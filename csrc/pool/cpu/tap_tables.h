// The taps of some boxes.
#pragma once

#include <vector>

#include "pool/cpu/regions.h"
#include "pool/cpu/windows.h"

namespace torch_ops::pool {

// The taps of one output row or column.
struct BinTaps {
  size_t first;
  int32_t count;
  bool includes_zero;
};

// Some rows of one box's bins.
template <class Real>
struct BinGrid {
  const Tap<Real>* taps;
  const BinTaps *rows, *columns;
  int height, width;
};

template <class Real>
class TapTables {
 public:
  // Regions that are not valid get no taps.
  template <class Sampler>
  [[gnu::noinline, gnu::flatten]] void fill(const Params& params, const PlacedRegion<Real>* regions,
                                            size_t count) {
    height_ = params.output.height;
    width_ = params.output.width;
    if (bins_.size() < count * (height_ + width_)) bins_.resize(count * (height_ + width_));
    size_t size = 0;
    for (size_t box = 0; box < count; ++box) {
      const Region<Real>& region = regions[box];
      if (region.kind != RegionKind::kValid) continue;
      if constexpr (std::is_same_v<Sampler, PixelSampler<Real>>) {
        if (region.level == kWindowLevel) {
          size = add_box<WindowSampler<Real>>(params, region, box, size);
          continue;
        }
      }
      size = add_box<Sampler>(params, region, box, size);
    }
  }

  TORCH_OPS_INLINE BinGrid<Real> grid(size_t box, Range<int> rows) const {
    const BinTaps* const bins = bins_.data() + first_bin(box);
    return {taps_.data(), bins + rows.begin, bins + height_, rows.size(), width_};
  }

  Range<Tap<Real>*> y_taps(size_t box, Range<int> rows) {
    return taps_of(first_bin(box) + rows.begin, rows.size());
  }
  Range<Tap<Real>*> y_taps(size_t box) { return y_taps(box, {0, height_}); }
  Range<Tap<Real>*> x_taps(size_t box) { return taps_of(first_bin(box) + height_, width_); }

  size_t bytes() const {
    return taps_.capacity() * sizeof(Tap<Real>) + bins_.capacity() * sizeof(BinTaps);
  }

 private:
  // Takes the number of taps so far, and returns the new one.
  template <class Sampler>
  TORCH_OPS_INLINE size_t add_box(const Params& params, const Region<Real>& region, size_t box,
                                  size_t size) {
    BinTaps* bins = bins_.data() + first_bin(box);
    Tap<Real>* taps = taps_.data();
    size_t capacity = taps_.size();
    for (const bool along_y : {true, false}) {
      const Extent<Real> extent = extent_of(params, region, along_y);
      const Sampler sampler(params.sampling, extent);
      for (int bin = 0; bin < extent.bins; ++bin) {
        const size_t first = size;
        const bool includes_zero = sampler.for_each_tap(bin, [&](int pixel, Real weight) {
          if (__builtin_expect(size == capacity, false)) {
            capacity = 2 * capacity + 1024;
            taps = grow_taps(capacity);
          }
          taps[size++] = {pixel, weight};
        });
        *bins++ = {first, static_cast<int32_t>(size - first), includes_zero};
      }
    }
    return size;
  }

  [[gnu::noinline]] Tap<Real>* grow_taps(size_t capacity) {
    taps_.resize(capacity);
    return taps_.data();
  }

  TORCH_OPS_INLINE size_t first_bin(size_t box) const { return box * (height_ + width_); }

  Range<Tap<Real>*> taps_of(size_t first, int count) {
    const BinTaps& last = bins_[first + count - 1];
    return {taps_.data() + bins_[first].first, taps_.data() + last.first + last.count};
  }

  int height_, width_;
  // Both only ever grow.
  std::vector<BinTaps> bins_;
  std::vector<Tap<Real>> taps_;
};

}  // namespace torch_ops::pool
