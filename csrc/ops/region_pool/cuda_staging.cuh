// Copies a map of any strides to channels_last, with the channels padded to whole packs.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/region_pool/params.h"

namespace torch_ops::region_pool::gpu {

using namespace cuda;

inline constexpr int kStageThreads = 256, kStagePixels = 64, kStagePacks = 16;

struct StageArguments {
  FeatureMap source;
  void* target;
  int64_t channels, padded_channels, pixel_tiles, channel_tiles;
};

template <class T>
__global__ void __launch_bounds__(kStageThreads)
    stage_kernel(const __grid_constant__ Launch<StageArguments> launch) {
  constexpr int kPack = kPackSize<T>;
  // [pixel][pack]. The extra pack spreads a column over the banks.
  __shared__ Pack<T, kPack> tile[kStagePixels][kStagePacks + 1];

  const FeatureMap& map = launch.source;
  const int64_t pixels = int64_t{map.height} * map.width, block = launch.block();
  const int64_t first_channel = block % launch.channel_tiles * kStagePacks * kPack;
  const int64_t first_pixel = block / launch.channel_tiles % launch.pixel_tiles * kStagePixels;
  const int64_t image = block / launch.channel_tiles / launch.pixel_tiles;

  const int own_pixel = threadIdx.x % kStagePixels;
  if (const int64_t pixel = first_pixel + own_pixel; pixel < pixels) {
    const T* source = static_cast<const T*>(map.data) + image * map.image_stride +
                      pixel / map.width * map.row_stride + pixel % map.width * map.column_stride;
    TORCH_OPS_UNROLL
    for (int step = 0; step < kStagePacks; step += kStageThreads / kStagePixels) {
      const int pack = step + threadIdx.x / kStagePixels;
      tile[own_pixel][pack] = make_pack<Pack<T, kPack>>([&](int i) {
        const int64_t channel = first_channel + pack * kPack + i;
        return channel < launch.channels ? source[channel * map.channel_stride] : T{};
      });
    }
  }
  __syncthreads();

  const int own_pack = threadIdx.x % kStagePacks;
  const int64_t channel = first_channel + own_pack * kPack;
  T* const target = static_cast<T*>(launch.target) +
                    (image * pixels + first_pixel) * launch.padded_channels + channel;
  for (int pixel = threadIdx.x / kStagePacks; pixel < kStagePixels;
       pixel += kStageThreads / kStagePacks) {
    if (first_pixel + pixel < pixels && channel < launch.padded_channels) {
      store_pack(target + pixel * launch.padded_channels, tile[pixel][own_pack]);
    }
  }
}

// Whether every pixel's channels are whole, aligned packs.
template <class T>
bool is_interleaved(const FeatureMap& map, int64_t channels) {
  const int64_t steps = channels | map.image_stride | map.row_stride | map.column_stride;
  return map.channel_stride == 1 && steps % kPackSize<T> == 0 &&
         reinterpret_cast<uintptr_t>(map.data) % 16 == 0;
}

template <class T>
FeatureMap staged(const CudaContext& context, const Params& params, const FeatureMap& source) {
  const int64_t pixels = int64_t{source.height} * source.width;
  const int64_t padded = round_up<int64_t>(params.channels, kPackSize<T>);
  const StageArguments arguments{source,
                                 context.scratch<T>(params.images * pixels * padded),
                                 params.channels,
                                 padded,
                                 ceil_div<int64_t>(pixels, kStagePixels),
                                 ceil_div<int64_t>(padded, kStagePacks * kPackSize<T>)};
  launch(context, stage_kernel<T>, params.images * arguments.pixel_tiles * arguments.channel_tiles,
         kStageThreads, arguments);
  FeatureMap map = source;
  map.data = arguments.target;
  map.channel_stride = 1;
  map.column_stride = padded;
  map.row_stride = padded * source.width;
  map.image_stride = padded * pixels;
  return map;
}

}  // namespace torch_ops::region_pool::gpu
