// How a call is cut into jobs: a tile of one box's bins, through a range of channels.
#pragma once

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "pool/region.h"
#include "pool/samplers.h"

namespace torch_ops::pool::gpu {

using namespace cuda;

#include "pool/reduction.h"

inline constexpr int kMaxThreads = 256, kMaxTileSide = 64;
inline constexpr int kGatheredChannels = 4;  // per thread
inline constexpr int kMaxBoxTensors = 16;    // per launch; kernel arguments are limited to 4 KiB

// Four blocks must fit a multiprocessor. Sums of eight halves need 72 registers, not 64.
template <class T, bool kInterleaved>
inline constexpr int kTabledThreads =
    kInterleaved && sizeof(T) == 2 ? kMaxThreads - kWarp : kMaxThreads;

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
  bool stores_packs;  // straight from registers to the result
};

// Calls launch(jobs) with each few of the box tensors in `arguments`, which must have its tiling.
template <class Visit>
void for_each_launch(PoolArguments& arguments, const std::vector<BoxRows>& boxes, Visit launch) {
  const Tiling& tiling = arguments.tiling;
  const int64_t parts = ceil_div(arguments.params.channels, tiling.channel_step);
  arguments.last_part = parts - 1;
  for (size_t next = 0; next < boxes.size();) {
    int64_t count = 0;
    for (int i = 0; i < kMaxBoxTensors && next < boxes.size(); ++i, ++next) {
      arguments.boxes[i] = boxes[next];
      count += boxes[next].corners.count;
    }
    if (count == 0) continue;
    arguments.box_count = Divisor(count);
    arguments.jobs = count * tiling.across.value() * tiling.down.value() * parts;
    launch(arguments.jobs);
    arguments.first_box += count;
  }
}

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
          {row, smaller(row + tiling.height, params.output.height)},
          {column, smaller(column + tiling.width, params.output.width)},
          {channel, smaller(channel + tiling.channel_step, params.channels)}};
}

// The tensor that holds a box of the launch. `box` becomes its row there.
__device__ inline const BoxRows& find_rows(const PoolArguments& arguments, int64_t& box) {
  const BoxRows* rows = arguments.boxes;
  for (; box >= rows->corners.count; ++rows) box -= rows->corners.count;
  return *rows;
}

template <class Real>
__device__ Region<Real> find_region(const PoolArguments& arguments, int64_t box) {
  const BoxRows& rows = find_rows(arguments, box);
  return read_region<Real>(arguments.params, rows, box);
}

// Whichever sampler the call has. Those that the kernel cannot meet are left out of its code.
template <class Real, Reduction kReduction, bool kMayResize>
struct AnySampler {
  Sampling sampling;
  Extent<Real> extent;

  __device__ int room_for_taps(int bin) const {
    return apply([&](auto sampler) { return sampler.room_for_taps(bin); });
  }

  template <class Emit>
  __device__ bool for_each_tap(int bin, Emit emit) const {
    return apply([&](auto sampler) { return sampler.for_each_tap(bin, emit); });
  }

  template <class Use>
  __device__ int apply(Use use) const {
    int result = 0;
    with_sampler<Real>(sampling.method, [&](auto tag) {
      using Sampler = typename decltype(tag)::Type;
      constexpr bool kResizes = std::is_same_v<Sampler, ResizeSampler<Real>>;
      if constexpr (Sampler::kReduction == kReduction && (kMayResize || !kResizes)) {
        result = use(Sampler(sampling, extent));
      } else {
        __builtin_unreachable();
      }
    });
    return result;
  }
};

template <Reduction kReduction, bool kMayResize = true, class Real>
__device__ AnySampler<Real, kReduction, kMayResize> sampler_of(const Params& params,
                                                               const Region<Real>& region,
                                                               bool along_y) {
  return {params.sampling, extent_of(params, region, along_y)};
}

}  // namespace torch_ops::pool::gpu
