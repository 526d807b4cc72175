// Pooling with no table: a thread or a warp takes a few channels of one bin, and computes the taps
// as it goes. This serves boxes of a few bins, very wide bins, and jobs whose taps no table holds.
// The sums are reduce_bin's.
#pragma once

#include "pool/cuda/output.cuh"
#include "pool/cuda/planes.cuh"

namespace torch_ops::pool::gpu {

template <class T>
using Gathered = Pack<RealFor<T>, kGatheredChannels>;

// Calls visit(first, second) for each pair of taps under kPairMax, and else visit(tap, tap).
template <Reduction kReduction, class Real, class Visit>
__device__ bool for_each_term(const AnySampler<Real, kReduction, true>& sampler, int bin,
                              Visit visit) {
  Tap<Real> held{};
  bool holds = false;
  return sampler.for_each_tap(bin, [&](int pixel, Real weight) {
    const Tap<Real> tap{pixel, weight};
    if (!holds) held = tap;
    if (kReduction == Reduction::kPairMax) holds = !holds;
    if (!holds) visit(held, tap);
  });
}

// The bin's values over one term along x, whose offsets count bytes. It is not inlined, since each
// method emits taps in several places.
template <Reduction kReduction, class T, class Real>
__device__ __attribute__((noinline)) Gathered<T> reduce_column(
    Planes<T, kGatheredChannels> planes, AnySampler<Real, kReduction, true> along_y, int bin,
    int64_t row_bytes, int64_t left, int64_t right, Real left_weight, Real right_weight) {
  using V = Gathered<T>;
  V total = broadcast<V>(initial_value<kReduction, Real>(false));
  for_each_term<kReduction>(along_y, bin, [&](Tap<Real> top, Tap<Real> bottom) {
    const auto read = [&](int64_t x, Tap<Real> y) -> V {
      return planes.read(x + y.pixel * row_bytes);
    };
    if constexpr (kReduction == Reduction::kPairMax) {
      const auto blend = [&](int64_t x) {
        return blend_pair(top.weight, read(x, top), bottom.weight, read(x, bottom));
      };
      total = maximum(blend_pair(left_weight, blend(left), right_weight, blend(right)), total);
    } else {
      total = fold<kReduction>(total, broadcast<V>(top.weight), read(left, top));
    }
  });
  return total;
}

// `lanes` is 1, or kWarp for a warp whose lanes take a term along x each. All get the result.
template <Reduction kReduction, class T, class Real>
__device__ Gathered<T> pool_bin(const Params& params, const Region<Real>& region,
                                Planes<T, kGatheredChannels> planes, int row, int column,
                                int lanes) {
  using V = Gathered<T>;
  const FeatureMap& map = map_of(params, region);
  const int64_t row_bytes = map.row_stride * sizeof(T),
                column_bytes = map.column_stride * sizeof(T);
  const auto along_y = sampler_of<kReduction>(params, region, true);
  const int lane = threadIdx.x & (lanes - 1);
  V total = broadcast<V>(initial_value<kReduction, Real>(false));
  Tap<Real> left{}, right{};
  int held = 0;
  const auto add_held_terms = [&] {
    V own = total;
    if (lane < held) {
      own = reduce_column<kReduction>(planes, along_y, row, row_bytes, left.pixel * column_bytes,
                                      right.pixel * column_bytes, left.weight, right.weight);
    }
    TORCH_OPS_NO_UNROLL
    for (int source = 0; source < held; ++source) {
      const auto of_source = [&](Real value) {
        return lanes > 1 ? __shfl_sync(~0u, value, source) : value;
      };
      const V part = make_pack<V>([&](int i) { return of_source(own.values[i]); });
      total = kReduction == Reduction::kPairMax
                  ? maximum(part, total)
                  : fold<kReduction>(total, broadcast<V>(of_source(left.weight)), part);
    }
    held = 0;
  };
  const bool x_includes_zero =
      for_each_term<kReduction>(sampler_of<kReduction>(params, region, false), column,
                                [&](Tap<Real> first, Tap<Real> second) {
                                  if (held == lane) {
                                    left = first;
                                    right = second;
                                  }
                                  if (++held == lanes) add_held_terms();
                                });
  add_held_terms();
  const bool floored = kReduction != Reduction::kSum &&
                       (x_includes_zero || along_y.for_each_tap(row, [](int, Real) {}));
  return floored ? maximum(total, broadcast<V>(0)) : total;
}

// Threads or warps take a job of one bin each. After pool_kernel, a block's share a job that it
// left.
template <class T, Reduction kReduction>
__global__ void __launch_bounds__(kMaxThreads, 1)
    untabled_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  const Params& params = launch.params;
  const bool* const left_over = launch.left_over;
  const int threads_per_job = left_over ? kMaxThreads : launch.tiling.threads;
  const int64_t step = int64_t{gridDim.x} * (kMaxThreads / threads_per_job);
  int64_t index = launch.block() * (kMaxThreads / threads_per_job) + threadIdx.x / threads_per_job;
  if (left_over) {
    // Usually there is none, and looking at the flags one by one would take longer than all else.
    bool any = false;
    for (int64_t own = index + threadIdx.x * step; own < launch.jobs; own += kMaxThreads * step)
      any |= left_over[own];
    if (!__syncthreads_or(any)) return;
  }
  for (; index < launch.jobs; index += step) {
    if (left_over && !left_over[index]) continue;
    const Job job = find_job(launch, index);
    const Region<Real> region = find_region<Real>(launch, job.box);
    const FeatureMap& map = map_of(params, region);
    const int room = sampler_of<kReduction>(params, region, false).room_for_taps(job.columns.begin);
    const int lanes = threads_per_job == 1 || (left_over && room < kWarp / 4) ? 1 : kWarp;
    const int width = job.columns.size(), bins = job.rows.size() * width;
    const int channels = static_cast<int>(job.channels.size());
    const int items = ceil_div(channels, kGatheredChannels) * bins;
    for (int item = threadIdx.x % threads_per_job / lanes; item < items;
         item += threads_per_job / lanes) {
      const int first = item / bins * kGatheredChannels, present = channels - first;
      const int64_t channel = job.channels.begin + first;
      const int row = job.rows.begin + item % bins / width;
      const int column = job.columns.begin + item % width;
      auto values = broadcast<Gathered<T>>(0);
      if (region.kind == RegionKind::kValid) {
        const T* const image = static_cast<const T*>(map.data) + region.image * map.image_stride;
        const Planes<T, kGatheredChannels> planes(image + channel * map.channel_stride,
                                                  map.channel_stride, present);
        values = pool_bin<kReduction>(params, region, planes, row, column, lanes);
      }
      if (threadIdx.x % lanes > 0) continue;
      const int64_t bin = int64_t{row} * params.output.width + column;
      ChannelWriter<Real, kGatheredChannels>(params, region.kind, launch.first_box + job.box,
                                             channel, bin, present)
          .write(values);
    }
  }
}

}  // namespace torch_ops::pool::gpu
