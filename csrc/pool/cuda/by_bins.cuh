// What the kernels of pool/variants.h share. A thread takes a few channels of one bin, whose
// taps it computes as it goes. They differ in their Box:
//
//   read(params, rows, row)                           returns its Region
//   gather(params, image, channels, row, column)      a bin of kGatheredChannels channels at most
#pragma once

#include "pool/cuda/output.cuh"
#include "pool/cuda/planes.cuh"

namespace torch_ops::pool::gpu {

template <class Box, class Real>
struct SharedBox {
  Box box;
  Region<Real> region;

  __device__ void read(const PoolArguments& arguments, int64_t index) {
    const BoxRows& rows = find_rows(arguments, index);
    region = box.read(arguments.params, rows, index);
  }

  template <class T>
  __device__ const T* image(const Params& params) const {
    const FeatureMap& map = params.levels[0];
    return static_cast<const T*>(map.data) + region.image * map.image_stride;
  }
};

inline constexpr int kGatherThreads = 128, kMostRounds = 8;

// An item is kGatheredChannels of one bin. Those of a slab are numbered by box, channels and bin,
// and a block takes `rounds` for each thread. So warps are full however small a box's result is,
// and a large one is not read anew for every few bins.
struct Gathering : PoolArguments {
  Divisor<int64_t> blocks_per_slab, items_per_box, bins, width;
  int rounds;  // at most items_per_box, so that a block has no more boxes than threads
};

template <class T, class Box>
__global__ void __launch_bounds__(kGatherThreads, sizeof(T) == 8 ? 2 : 4)
    gather_kernel(const __grid_constant__ Launch<Gathering> launch) {
  using Real = RealFor<T>;
  __shared__ SharedBox<Box, Real> boxes[kGatherThreads];
  const Params& params = launch.params;
  int64_t slab = launch.block();
  const int64_t first = launch.blocks_per_slab.take(slab) * launch.rounds * kGatherThreads;
  const int64_t end = smaller(first + launch.rounds * kGatherThreads,
                              launch.box_count.value() * launch.items_per_box.value());
  const int64_t first_box = launch.items_per_box.quotient(first);
  if (first_box + threadIdx.x <= launch.items_per_box.quotient(end - 1))
    boxes[threadIdx.x].read(launch, first_box + threadIdx.x);
  __syncthreads();

  TORCH_OPS_NO_UNROLL
  for (int64_t item = first + threadIdx.x; item < end; item += kGatherThreads) {
    int64_t box = item, group = launch.items_per_box.take(box);
    const int64_t bin = launch.bins.take(group);
    const int64_t channel = slab * launch.tiling.channel_step + group * kGatheredChannels;
    if (channel >= params.channels) continue;
    const Range<int64_t> channels{channel, smaller(channel + kGatheredChannels, params.channels)};
    const SharedBox<Box, Real>& own = boxes[box - first_box];
    auto values = broadcast<Pack<Real, kGatheredChannels>>(0);
    if (own.region.kind == RegionKind::kValid) {
      int64_t row = bin;
      const auto column = static_cast<int>(launch.width.take(row));
      values = own.box.gather(params, own.template image<T>(params), channels,
                              static_cast<int>(row), column);
    }
    ChannelWriter<Real, kGatheredChannels>(params, own.region.kind, launch.first_box + box, channel,
                                           bin, static_cast<int>(channels.size()))
        .write(values);
  }
}

// Slabs vary slowest, so that the blocks that run together share one that fits in L2.
template <class T, class Box>
void launch_gathering(const CudaContext& context, const Params& params,
                      const std::vector<BoxRows>& boxes) {
  const int64_t bins = params.output.bins();
  const int64_t groups = ceil_div<int64_t>(params.channels, kGatheredChannels);
  const int64_t slab_groups =
      ceil_div(groups, ceil_div(groups, ceil_div<int64_t>(kMaxThreads, bins)));
  const int64_t slabs = ceil_div(groups, slab_groups), items_per_box = slab_groups * bins;
  Gathering arguments{};
  arguments.params = params;
  arguments.tiling.channel_step = slab_groups * kGatheredChannels;
  arguments.items_per_box = Divisor(items_per_box);
  arguments.bins = Divisor(bins);
  arguments.width = Divisor<int64_t>(params.output.width);
  for_each_launch(arguments, boxes, [&](int64_t) {
    const int64_t items = arguments.box_count.value() * items_per_box;
    const int64_t rounds = clamped<int64_t>(slabs * items / (kGatherThreads * kBlocksToFill), 1,
                                            smaller<int64_t>(items_per_box, kMostRounds));
    const int64_t blocks = ceil_div(items, rounds * kGatherThreads);
    arguments.rounds = static_cast<int>(rounds);
    arguments.blocks_per_slab = Divisor(blocks);
    launch(context, gather_kernel<T, Box>, {slabs * blocks, kGatherThreads}, arguments);
  });
}

}  // namespace torch_ops::pool::gpu
