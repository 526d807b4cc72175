// The taps of a tile of one box's bins, computed once per block into shared memory.
#pragma once

#include "cuda/pack.cuh"
#include "ops/region_pool/geometry.h"

namespace torch_ops::region_pool::gpu {

using namespace cuda;

#include "ops/region_pool/reduction.h"

inline constexpr int kMaxTileSide = 64;

struct Tile {
  Range<int> rows, columns;

  __device__ int bins() const { return rows.size() * columns.size(); }
  __device__ int sides() const { return rows.size() + columns.size(); }
};

// Which part of each bin's taps the table holds.
struct Window {
  int y, x;
};

// Each row and column of the tile has an equal share of the table. A bin with more taps than that,
// which takes a very large box or sampling ratio, is reduced one window of taps at a time.
template <class Real>
class TapTable {
 public:
  // All threads of the block call this. Returns the number of windows along each axis.
  __device__ Window load(const Params& params, const Region<Real>& region, Tile tile,
                         Window window) {
    const int slot = threadIdx.x, share = share_of(tile);
    __syncthreads();
    if (slot < tile.sides()) {
      const bool along_y = slot < tile.rows.size();
      const FeatureMap& map = map_of(params, region);
      const Axis<Real> axis(
          params.sampling, along_y ? region.y1 : region.x1, along_y ? region.y2 : region.x2,
          along_y ? params.output_height : params.output_width, along_y ? map.height : map.width);
      const int bin =
          along_y ? tile.rows.begin + slot : tile.columns.begin + slot - tile.rows.size();
      const int first = (along_y ? window.y : window.x) * share;
      int count = 0;
      includes_zero_[slot] = axis.for_each_tap(bin, [&](int pixel, Real weight) {
        if (count >= first && count < first + share)
          taps_[slot * share + count - first] = {pixel, weight};
        ++count;
      });
      counts_[slot] = clamped(count - first, 0, share);
      totals_[slot] = count;
    }
    __syncthreads();
    const auto windows = [&](int begin, int end) {
      int most = 1;
      for (int i = begin; i < end; ++i) most = larger(most, totals_[i]);
      return ceil_div(most, share);
    };
    return {windows(0, tile.rows.size()), windows(tile.rows.size(), tile.sides())};
  }

  // Slots count the tile's rows, then its columns.
  __device__ Taps<Real> taps(int slot, int share) const {
    return {taps_ + slot * share, counts_[slot], includes_zero_[slot]};
  }

  // Even, so that no window splits a pair.
  static __device__ int share_of(Tile tile) { return kCapacity / tile.sides() / 2 * 2; }

 private:
  static constexpr int kCapacity = 1024;
  Tap<Real> taps_[kCapacity];
  int counts_[2 * kMaxTileSide], totals_[2 * kMaxTileSide];
  bool includes_zero_[2 * kMaxTileSide];
};

}  // namespace torch_ops::region_pool::gpu
