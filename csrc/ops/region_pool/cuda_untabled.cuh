// Pooling with no table: a thread takes a few channels of one bin, and computes its taps as it
// goes. This serves boxes of a few values, and those whose taps no table holds. The sums are
// reduce_bin's.
#pragma once

#include "ops/region_pool/cuda_output.cuh"
#include "ops/region_pool/cuda_planes.cuh"

namespace torch_ops::region_pool::gpu {

template <class T>
using Gathered = Pack<RealFor<T>, kGatheredChannels>;

// Calls visit(first, second) for each pair of taps under kPairMax, and else visit(tap, tap).
template <Reduction kReduction, class Real, class Visit>
__device__ bool for_each_term(const Axis<Real>& axis, int bin, Visit visit) {
  Tap<Real> held{};
  bool holds = false;
  return axis.for_each_tap(bin, [&](int pixel, Real weight) {
    const Tap<Real> tap{pixel, weight};
    if (!holds) held = tap;
    if (kReduction == Reduction::kPairMax) holds = !holds;
    if (!holds) visit(held, tap);
  });
}

// The bin's values over one term along x, whose offsets count bytes. It is not inlined, since each
// method emits taps in several places.
template <Reduction kReduction, class T, class Real>
__device__ __noinline__ Gathered<T> reduce_column(Planes<T, kGatheredChannels> planes,
                                                  Axis<Real> along_y, int bin, int64_t row_bytes,
                                                  int64_t left, int64_t right, Real left_weight,
                                                  Real right_weight) {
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

template <Reduction kReduction, class T, class Real>
__device__ Gathered<T> pool_bin(const Params& params, const Region<Real>& region, int64_t channel,
                                int present, int row, int column) {
  using V = Gathered<T>;
  const FeatureMap& map = map_of(params, region);
  const Planes<T, kGatheredChannels> planes(static_cast<const T*>(map.data) +
                                                region.image * map.image_stride +
                                                channel * map.channel_stride,
                                            map.channel_stride, present);
  const int64_t row_bytes = map.row_stride * sizeof(T),
                column_bytes = map.column_stride * sizeof(T);
  const Axis<Real> along_y = axis_of<kReduction, true>(params, region, true);
  V total = broadcast<V>(initial_value<kReduction, Real>(false));
  const bool x_includes_zero = for_each_term<kReduction>(
      axis_of<kReduction, true>(params, region, false), column,
      [&](Tap<Real> left, Tap<Real> right) {
        const V part =
            reduce_column<kReduction>(planes, along_y, row, row_bytes, left.pixel * column_bytes,
                                      right.pixel * column_bytes, left.weight, right.weight);
        total = kReduction == Reduction::kPairMax
                    ? maximum(part, total)
                    : fold<kReduction>(total, broadcast<V>(left.weight), part);
      });
  const bool floored = kReduction != Reduction::kSum &&
                       (x_includes_zero || along_y.for_each_tap(row, [](int, Real) {}));
  return floored ? maximum(total, broadcast<V>(0)) : total;
}

// Each thread takes jobs of one bin, or a block's threads share the jobs that overflowed.
template <class T, Reduction kReduction>
__global__ void __launch_bounds__(kMaxThreads, 1)
    untabled_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  const Params& params = launch.params;
  const bool shared = launch.overflows != nullptr;
  const int64_t step = int64_t{gridDim.x} * (shared ? 1 : kMaxThreads);
  int64_t index = shared ? launch.block() : launch.block() * kMaxThreads + threadIdx.x;
  if (shared) {
    // Usually none did, and looking at the flags one by one would take longer than all else.
    bool any = false;
    for (int64_t own = index + threadIdx.x * step; own < launch.jobs; own += kMaxThreads * step)
      any |= launch.overflows[own];
    if (!__syncthreads_or(any)) return;
  }
  for (; index < launch.jobs; index += step) {
    if (shared && !launch.overflows[index]) continue;
    const Job job = find_job(launch, index);
    const Region<Real> region = find_region<Real>(launch, job.box);
    const int width = job.columns.size(), bins = job.rows.size() * width;
    const int channels = static_cast<int>(job.channels.size());
    const int items = ceil_div(channels, kGatheredChannels) * bins;
    for (int item = shared ? threadIdx.x : 0; item < items; item += kMaxThreads) {
      const int first = item / bins * kGatheredChannels, present = channels - first;
      const int64_t channel = job.channels.begin + first;
      const int row = job.rows.begin + item % bins / width;
      const int column = job.columns.begin + item % width;
      const auto values =
          region.kind == RegionKind::kValid
              ? pool_bin<kReduction, T>(params, region, channel, present, row, column)
              : broadcast<Gathered<T>>(0);
      ChannelWriter<Real, kGatheredChannels>(params, region.kind, launch.first_box + job.box,
                                             channel, int64_t{row} * params.output_width + column,
                                             present)
          .write(values);
    }
  }
}

}  // namespace torch_ops::region_pool::gpu
