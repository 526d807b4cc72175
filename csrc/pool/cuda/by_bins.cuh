// What the kernels of pool/variants.h share. A block takes a job, and a thread a few channels of
// one bin, whose taps it computes as it goes. They differ in their Box:
//
//   read(params, rows, row)                           returns its Region
//   gather(params, image, channels, row, column)      a bin of kGatheredChannels channels at most
#pragma once

#include "pool/cuda/output.cuh"
#include "pool/cuda/planes.cuh"

namespace torch_ops::pool::gpu {

// A tile spans whole rows, or part of one.
inline Tiling tiles_of(const Destination& output, int most_bins) {
  Tiling tiling{};
  tiling.width = ceil_div(output.width, ceil_div(output.width, most_bins));
  const int most_rows = tiling.width == output.width ? most_bins / tiling.width : 1;
  tiling.height = ceil_div(output.height, ceil_div(output.height, most_rows));
  tiling.bins = Divisor(tiling.height * tiling.width);
  tiling.across = Divisor<int64_t>(ceil_div(output.width, tiling.width));
  tiling.down = Divisor<int64_t>(ceil_div(output.height, tiling.height));
  tiling.runs = Divisor(tiling.width);
  return tiling;
}

// In shared memory.
template <class Box, class Real>
struct BlockBox {
  Box box;
  Region<Real> region;

  // All threads of the block call this.
  __device__ void read(const PoolArguments& arguments, int64_t index) {
    if (threadIdx.x == 0) {
      const BoxRows& rows = find_rows(arguments, index);
      region = box.read(arguments.params, rows, index);
    }
    __syncthreads();
  }

  template <class T>
  __device__ const T* image(const Params& params) const {
    const FeatureMap& map = params.levels[0];
    return static_cast<const T*>(map.data) + region.image * map.image_stride;
  }
};

// Neighbouring threads take neighbouring bins.
template <class T, class Box>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 8 ? 1 : 2)
    gather_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  __shared__ BlockBox<Box, Real> shared;
  const Params& params = launch.params;
  const Job job = find_job(launch, launch.block());
  shared.read(launch, job.box);

  int group = threadIdx.x, row = launch.tiling.bins.take(group);
  const int column = job.columns.begin + launch.tiling.runs.take(row);
  row += job.rows.begin;
  const Range<int64_t> channels{job.channels.begin + group * kGatheredChannels, job.channels.end};
  if (row >= job.rows.end || column >= job.columns.end || channels.size() <= 0) return;
  auto values = broadcast<Pack<Real, kGatheredChannels>>(0);
  if (shared.region.kind == RegionKind::kValid)
    values = shared.box.gather(params, shared.template image<T>(params), channels, row, column);
  ChannelWriter<Real, kGatheredChannels>(
      params, shared.region.kind, launch.first_box + job.box, channels.begin,
      int64_t{row} * params.output.width + column, static_cast<int>(channels.size()))
      .write(values);
}

template <class T, class Box>
void launch_gathering(const CudaContext& context, const Params& params,
                      const std::vector<BoxRows>& boxes) {
  PoolArguments arguments{};
  arguments.params = params;
  Tiling& tiling = arguments.tiling = tiles_of(params.output, kMaxThreads);
  const auto groups = static_cast<int>(smaller<int64_t>(
      kMaxThreads / tiling.bins.value(), ceil_div<int64_t>(params.channels, kGatheredChannels)));
  tiling.channel_step = groups * kGatheredChannels;
  tiling.threads = round_up(groups * tiling.bins.value(), kWarp);
  for_each_launch(arguments, boxes, [&](int64_t jobs) {
    launch(context, gather_kernel<T, Box>, {jobs, tiling.threads}, arguments);
  });
}

}  // namespace torch_ops::pool::gpu
