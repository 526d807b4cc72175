// How a call is cut into jobs: a tile of one box's bins, through a range of channels.
#pragma once

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/region_pool/geometry.h"

namespace torch_ops::region_pool::gpu {

using namespace cuda;

#include "ops/region_pool/reduction.h"

inline constexpr int kMaxThreads = 256, kMaxTileSide = 64;
inline constexpr int kGatheredChannels = 4;  // per thread
inline constexpr int kMaxBoxTensors = 16;    // per launch; kernel arguments are limited to 4 KiB

struct Tiling {
  int height, width;  // of a tile
  Divisor<int> bins;
  Divisor<int64_t> across, down;  // tiles in a box
  int64_t channel_step;           // a job's channels
  int threads;                    // that share a job

  // A block leaves its job to untabled_kernel if the taps are more than these.
  int tap_capacity;  // 0 if there are no tables, and the jobs are single bins
  int widest_bin;
  bool may_leave_jobs;

  // A thread takes `run` bins at a time: along a row when interleaved, and else down a column.
  int run;
  Divisor<int> runs;        // in a row, or a column
  Divisor<int> neighbours;  // threads side by side: a slab's packs, or the tile's columns
};

struct PoolArguments {
  Params params;
  Tiling tiling;
  BoxRows boxes[kMaxBoxTensors];
  int64_t first_box, jobs;
  Divisor<int64_t> box_count;
  bool* left_over;  // per job; null if none can be
  int64_t last_part;
};

struct Job {
  int64_t box;  // within the launch
  Range<int> rows, columns;
  Range<int64_t> channels;
};

// Channels vary slowest, so that the blocks that run together share a slab that fits in L2. The
// last go first, since staging has just left those there.
__device__ inline Job find_job(const PoolArguments& arguments, int64_t index) {
  const Params& params = arguments.params;
  const Tiling& tiling = arguments.tiling;
  const int column = static_cast<int>(tiling.across.take(index)) * tiling.width;
  const int row = static_cast<int>(tiling.down.take(index)) * tiling.height;
  const int64_t box = arguments.box_count.take(index);
  const int64_t channel = (arguments.last_part - index) * tiling.channel_step;
  return {box,
          {row, smaller(row + tiling.height, params.output_height)},
          {column, smaller(column + tiling.width, params.output_width)},
          {channel, smaller(channel + tiling.channel_step, params.channels)}};
}

template <class Real>
__device__ Region<Real> find_region(const PoolArguments& arguments, int64_t box) {
  const BoxRows* rows = arguments.boxes;
  for (; box >= rows->corners.rows; ++rows) box -= rows->corners.rows;
  return read_region<Real>(arguments.params, *rows, box);
}

// Restating what the kernel implies about the method leaves the others' code out of it.
template <Reduction kReduction, bool kMayResize, class Real>
__device__ Axis<Real> axis_of(const Params& params, const Region<Real>& region, bool along_y) {
  Sampling sampling = params.sampling;
  if (kReduction == Reduction::kMax) sampling.method = Method::kPixelMax;
  if (kReduction == Reduction::kPairMax) sampling.method = Method::kSampleMax;
  if (kReduction == Reduction::kWeightedMax) sampling.method = Method::kCornerMax;
  if (kReduction == Reduction::kSum && sampling.method != Method::kBilinear &&
      !(kMayResize && sampling.method == Method::kResize)) {
    sampling.method = Method::kAverage;
  }
  const FeatureMap& map = map_of(params, region);
  return {sampling, along_y ? region.y1 : region.x1, along_y ? region.y2 : region.x2,
          along_y ? params.output_height : params.output_width, along_y ? map.height : map.width};
}

}  // namespace torch_ops::region_pool::gpu
