// Copies maps of any strides to channels_last, with the channels padded to whole packs.
#pragma once

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "pool/params.h"
#include "pool/samplers.h"

namespace torch_ops::pool::gpu {

using namespace cuda;

inline constexpr int kStageThreads = 256, kStagePixels = 64, kStagePacks = 16;

struct StageArguments {
  struct Level {
    FeatureMap source;
    int64_t first_pixel, end_tile;  // counted over all levels
    Divisor<int64_t> width, image_tiles;
  } levels[kMaxLevels];
  void* target;
  int64_t channels, padded_channels;
  Divisor<int64_t> pixel_tiles;
};

// T is any type of the elements' size.
template <class T>
__global__ void __launch_bounds__(kStageThreads, 4)
    stage_kernel(const __grid_constant__ Launch<StageArguments> launch) {
  constexpr int kPack = kPackSize<T>;
  // [pixel][pack]. The extra pack spreads a column over the banks.
  __shared__ Pack<T, kPack> tile[kStagePixels][kStagePacks + 1];

  int64_t slab = launch.block(), image = launch.pixel_tiles.take(slab);
  const StageArguments::Level* level = launch.levels;
  while (image >= level->end_tile) ++level;
  if (level > launch.levels) image -= level[-1].end_tile;
  const FeatureMap& map = level->source;
  const int64_t pixels = int64_t{map.height} * map.width;
  const int64_t first_pixel = level->image_tiles.take(image) * kStagePixels;
  const int64_t first_channel = slab * kStagePacks * kPack;
  const int channels =
      static_cast<int>(smaller<int64_t>(launch.channels - first_channel, kStagePacks * kPack));

  const int own_pixel = threadIdx.x % kStagePixels;
  if (int64_t y = first_pixel + own_pixel; y < pixels) {
    const int64_t x = level->width.take(y);
    constexpr int kOwnPacks = kStagePacks * kStagePixels / kStageThreads;
    const int first_pack = threadIdx.x / kStagePixels * kOwnPacks;
    // The padding repeats the last channel, so that no read needs a branch.
    const int first = smaller(first_pack * kPack, channels - 1), after_first = channels - 1 - first;
    const T* source = static_cast<const T*>(map.data) + image * map.image_stride +
                      y * map.row_stride + x * map.column_stride +
                      (first_channel + first) * map.channel_stride;
    const int64_t channel_stride = map.channel_stride;
    TORCH_OPS_UNROLL
    for (int pack = 0; pack < kOwnPacks; ++pack) {
      tile[own_pixel][first_pack + pack] = make_pack<Pack<T, kPack>>([&](int i) {
        const T value = load_one<Cache::kEvictFirst>(source);
        if (pack * kPack + i < after_first) source = computed(source + channel_stride);
        return value;
      });
    }
  }
  __syncthreads();

  const int own_pack = threadIdx.x % kStagePacks;
  T* const target = static_cast<T*>(launch.target) + first_channel + own_pack * kPack +
                    (level->first_pixel + image * pixels + first_pixel) * launch.padded_channels;
  TORCH_OPS_UNROLL
  for (int step = 0; step < kStagePixels; step += kStageThreads / kStagePacks) {
    const int pixel = step + threadIdx.x / kStagePacks;
    if (first_pixel + pixel < pixels && own_pack * kPack < channels)
      store_pack<Cache::kKeep>(target + pixel * launch.padded_channels, tile[pixel][own_pack]);
  }
}

// Whether every pixel's channels are whole, aligned packs.
template <class T>
bool is_interleaved(const FeatureMap& map, int64_t channels) {
  const int64_t steps = channels | map.image_stride | map.row_stride | map.column_stride;
  return map.channel_stride == 1 && steps % kPackSize<T> == 0 && is_aligned(map.data, 16);
}

// Staging moves every pixel twice, and gathering takes twice as long for each bin.
template <class T>
bool worth_interleaving(const Params& params) {
  if (params.sampling.method == Method::kResize) return false;  // only gathering converts
  if (params.channels < 16) return false;
  double pixels_to_stage = 0;
  for (int level = 0; level < params.level_count; ++level) {
    const FeatureMap& map = params.levels[level];
    if (is_interleaved<T>(map, params.channels)) continue;
    const double pixels = 1.0 * map.height * map.width;
    // The copy's offsets must fit a tap table too.
    if (pixels * round_up<int64_t>(params.channels, kPackSize<T>) * sizeof(T) > INT32_MAX)
      return false;
    pixels_to_stage += params.images * pixels;
  }
  constexpr double kPixelsPerBin = sizeof(T) == 2 ? 3 : 2;  // where the two tie on an H100
  // Few bins save less than their number says: each wastes its sectors, or covers more of the box.
  const int least_bins = traits_of(params.sampling).is_adaptive() ? 49 : 8;
  return kPixelsPerBin * params.box_count * larger<int64_t>(params.output.bins(), least_bins) >=
         pixels_to_stage;
}

// Replaces each level that is not interleaved by a copy that is.
template <class T>
Params staged(const CudaContext& context, Params params) {
  StageArguments arguments{};
  arguments.channels = params.channels;
  arguments.padded_channels = round_up<int64_t>(params.channels, kPackSize<T>);
  std::vector<FeatureMap*> maps;
  int64_t pixels = 0, tiles = 0;
  for (FeatureMap* map = params.levels; map < params.levels + params.level_count; ++map) {
    if (is_interleaved<T>(*map, params.channels)) continue;
    const int64_t area = int64_t{map->height} * map->width;
    const Divisor image_tiles(ceil_div<int64_t>(area, kStagePixels));
    tiles += params.images * image_tiles.value();
    arguments.levels[maps.size()] = {*map, pixels, tiles, Divisor<int64_t>(map->width),
                                     image_tiles};
    pixels += params.images * area;
    maps.push_back(map);
  }
  if (tiles == 0) return params;

  T* const target = context.scratch<T>(pixels * arguments.padded_channels);
  arguments.target = target;
  arguments.pixel_tiles = Divisor(tiles);
  const int64_t slabs = ceil_div<int64_t>(params.channels, kStagePacks * kPackSize<T>);
  launch(context, stage_kernel<WordOf<sizeof(T)>>, {tiles * slabs, kStageThreads}, arguments);
  for (size_t i = 0; i < maps.size(); ++i) {
    FeatureMap& map = *maps[i];
    map.data = target + arguments.levels[i].first_pixel * arguments.padded_channels;
    map.channel_stride = 1;
    map.column_stride = arguments.padded_channels;
    map.row_stride = map.column_stride * map.width;
    map.image_stride = map.row_stride * map.height;
  }
  return params;
}

}  // namespace torch_ops::pool::gpu
