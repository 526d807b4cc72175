// The taps of a job's bins, computed once per block into shared memory.
#pragma once

#include "pool/cuda/job.cuh"

namespace torch_ops::pool::gpu {

// Whether 32 bits hold every pixel's distance in bytes from the start of its plane.
template <class T>
TORCH_OPS_INLINE bool has_small_offsets(const FeatureMap& map) {
  return (map.height - 1) * map.row_stride + (map.width - 1) * map.column_stride <=
         INT32_MAX / int64_t{sizeof(T)};
}

// Here a tap's `pixel` is in bytes, already multiplied by the map's stride.
template <class T>
struct TapTable {
  using Real = RealFor<T>;

  // A row of the tile, or after those a column.
  struct alignas(8) Side {
    int count;
    uint16_t first;
    bool includes_zero;
  };

  const T* image;
  int64_t channel_stride;
  Side sides[2 * kMaxTileSide];
  int rooms[2 * kMaxTileSide];
  RegionKind kind;

  __device__ Taps<Real> taps_of(int side, const Tap<Real>* taps) const {
    const Side found = sides[side];
    return {taps + found.first, found.count, found.includes_zero};
  }

  // All threads of the block call this, and learn whether the table holds the job. A region that is
  // not valid gets no taps, and so pools to zeros.
  template <Reduction kReduction, bool kMayResize>
  __device__ bool fill(const PoolArguments& arguments, const Job& job, Tap<Real>* taps) {
    const Params& params = arguments.params;
    const int side = threadIdx.x;
    const bool is_side = side < job.rows.size() + job.columns.size();
    const bool along_y = side < job.rows.size();
    const int bin = along_y ? job.rows.begin + side : job.columns.begin + side - job.rows.size();
    const int capacity = arguments.tiling.tap_capacity;
    AnySampler<Real, kReduction, kMayResize> sampler;
    uint32_t stride = 0;
    bool has_taps = false, overflows = false;
    if (is_side) {
      const Region<Real> region = find_region<Real>(arguments, job.box);
      const FeatureMap& map = map_of(params, region);
      sampler = sampler_of<kReduction, kMayResize>(params, region, along_y);
      stride = static_cast<uint32_t>((along_y ? map.row_stride : map.column_stride) * sizeof(T));
      has_taps = region.kind == RegionKind::kValid;
      const int room = sampler.room_for_taps(bin);
      rooms[side] = smaller(room, capacity + 1);
      overflows = !has_small_offsets<T>(map) || (!along_y && room > arguments.tiling.widest_bin);
      if (side == 0) {
        image = static_cast<const T*>(map.data) + region.image * map.image_stride;
        channel_stride = map.channel_stride;
        kind = region.kind;
      }
    }
    __syncthreads();
    Side own{0, 0, true};
    if (has_taps) {
      int first = 0;
      for (int before = 0; before < side; ++before) first += rooms[before];
      const int room = smaller(rooms[side], capacity - first);
      own.first = static_cast<uint16_t>(first);
      own.includes_zero = sampler.for_each_tap(bin, [&](int pixel, Real weight) {
        if (own.count < room) taps[first + own.count] = {static_cast<int>(pixel * stride), weight};
        ++own.count;
      });
      overflows |= own.count > larger(room, 0);
    }
    if (is_side) sides[side] = own;
    return !__syncthreads_or(overflows);
  }
};

}  // namespace torch_ops::pool::gpu
