// The taps of some boxes.
#pragma once

#include <vector>

#include "pool/cpu/regions.h"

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

// Appends taps to a vector, which it keeps longer than they need.
template <class Real>
class TapWriter {
 public:
  explicit TapWriter(std::vector<Tap<Real>>& taps)
      : vector_(taps), taps_(taps.data()), capacity_(taps.size()) {}

  size_t size() const { return size_; }

  // These list a bin's taps as for_each_tap does. Small boxes spend most of their time in its
  // mispredicted branches, so the two usual samplers go without.
  template <class Sampler>
  TORCH_OPS_INLINE bool add_bin(const Sampler& sampler, int bin) {
    return sampler.for_each_tap(bin, [&](int pixel, Real weight) {
      make_room(1);
      taps_[size_++] = {pixel, weight};
    });
  }

  TORCH_OPS_INLINE bool add_bin(const AverageSampler<Real>& sampler, int bin) {
    const Real share = sampler.share();
    int current = 0;
    Real weights[4] = {};  // from the current pixel on
    const auto advance = [&](int steps) {
      make_room(2);
      TORCH_OPS_UNROLL
      for (int i = 0; i < 2; ++i) {
        taps_[size_] = {current + i, weights[i] * share};
        size_ += (i < steps) & (weights[i] > 0);
      }
    };
    const bool includes_zero = sampler.grid().for_each_sample(bin, [&](int pixel, Real fraction) {
      const int steps = smaller(pixel - current, 2);
      advance(steps);
      current = pixel;
      weights[0] = weights[steps] + (1 - fraction);
      weights[1] = weights[steps + 1] + fraction;
    });
    advance(2);
    return includes_zero;
  }

 private:
  TORCH_OPS_INLINE void make_room(size_t count) {
    if (__builtin_expect(size_ + count <= capacity_, true)) return;
    capacity_ = 2 * (size_ + count) + 1024;
    taps_ = grown(vector_, capacity_);
  }

  [[gnu::noinline]] static Tap<Real>* grown(std::vector<Tap<Real>>& taps, size_t size) {
    taps.resize(size);
    return taps.data();
  }

  std::vector<Tap<Real>>& vector_;
  Tap<Real>* taps_;
  size_t size_ = 0, capacity_;
};

template <class Real>
class TapTables {
 public:
  // Regions that are not valid get no taps.
  template <class Sampler>
  [[gnu::noinline, gnu::flatten]] void fill(const Params& params, const PlacedRegion<Real>* regions,
                                            size_t count) {
    const Sampling sampling = params.sampling;
    height_ = params.output.height;
    width_ = params.output.width;
    if (bins_.size() < count * (height_ + width_)) bins_.resize(count * (height_ + width_));
    TapWriter<Real> writer(taps_);
    for (size_t box = 0; box < count; ++box) {
      if (regions[box].kind != RegionKind::kValid) continue;
      BinTaps* bins = bins_.data() + first_bin(box);
      const auto add_axis = [&](bool along_y) {
        const Extent<Real> extent = extent_of(params, regions[box], along_y);
        const Sampler sampler(sampling, extent);
        for (int bin = 0; bin < extent.bins; ++bin) {
          const size_t first = writer.size();
          const bool includes_zero = writer.add_bin(sampler, bin);
          *bins++ = {first, static_cast<int32_t>(writer.size() - first), includes_zero};
        }
      };
      add_axis(true);
      add_axis(false);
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
