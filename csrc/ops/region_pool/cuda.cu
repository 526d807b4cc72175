#include <algorithm>

#include "ops/region_pool/cuda.cuh"
#include "ops/region_pool/cuda_staging.cuh"

namespace torch_ops::region_pool {
namespace {

using namespace gpu;

// The size of each of the fewest equal parts of `size` that are at most `limit`.
int even_part(int size, int limit) { return ceil_div(size, ceil_div(size, limit)); }

template <class T, Reduction kReduction, bool kInterleaved>
void launch_pooling(const CudaContext& context, const Params& params,
                    const std::vector<BoxRows>& boxes) {
  using Shape = Reading<T, kInterleaved>;
  PoolArguments arguments{};
  arguments.params = params;
  arguments.tile_width = even_part(params.output_width, kMaxTileSide);
  arguments.tile_columns = ceil_div(params.output_width, arguments.tile_width);
  const int most_rows = arguments.tile_columns > 1 ? 1 : Shape::kTileBins / arguments.tile_width;
  arguments.tile_height = even_part(params.output_height, smaller(most_rows, kMaxTileSide));
  arguments.tile_rows = ceil_div(params.output_height, arguments.tile_height);

  // Every block computes its own taps, so split the channels only as far as filling the GPU needs.
  const int64_t tiles = int64_t{arguments.tile_rows} * arguments.tile_columns;
  const int64_t wanted_parts = ceil_div(kBlocksToFill, params.box_count * tiles);
  const int64_t unit = kInterleaved ? Shape::kSlabChannels : 4 * Shape::kPack;
  arguments.channel_step = round_up(ceil_div(params.channels, wanted_parts), unit);
  arguments.channel_parts = ceil_div(params.channels, arguments.channel_step);

  for (size_t next = 0; next < boxes.size();) {
    int64_t count = 0;
    for (int i = 0; i < kMaxBoxTensors && next < boxes.size(); ++i, ++next) {
      arguments.boxes[i] = boxes[next];
      count += boxes[next].corners.rows;
    }
    launch(context, pool_kernel<T, kReduction, kInterleaved>,
           count * tiles * arguments.channel_parts, kThreads, arguments);
    arguments.first_box += count;
  }
}

// Staging moves every pixel twice, and gathering wastes most of each sector that it reads.
template <class T>
bool worth_interleaving(const Params& params) {
  if (params.sampling.method == Method::kResize) return false;  // only gathering converts
  double pixels_to_stage = 0;
  for (int level = 0; level < params.level_count; ++level) {
    const FeatureMap& map = params.levels[level];
    if (!is_interleaved<T>(map, params.channels))
      pixels_to_stage += 1.0 * params.images * map.height * map.width;
  }
  return pixels_to_stage == 0 ||
         (params.channels >= 16 && 6.0 * params.box_count * params.bins() >= pixels_to_stage);
}

struct CopyMaps {
  static constexpr int kCount = 48;
  FeatureMap maps[kCount], *target;
  __device__ void operator()(int64_t i) const { target[i] = maps[i]; }
};

// Kernel arguments, unlike a copy from the host, are kept by a captured graph.
const FeatureMap* upload(const CudaContext& context, const FeatureMap* maps, int64_t count) {
  FeatureMap* const result = context.scratch<FeatureMap>(count);
  for (int64_t first = 0; first < count; first += CopyMaps::kCount) {
    CopyMaps copy{{}, result + first};
    const int64_t part = smaller<int64_t>(count - first, CopyMaps::kCount);
    std::copy_n(maps + first, part, copy.maps);
    for_each_index(context, part, copy);
  }
  return result;
}

}  // namespace

void run(const CudaContext& context, const Params& on_host, const std::vector<BoxRows>& boxes) {
  Params params = on_host;
  if (params.image_maps) params.image_maps = upload(context, params.image_maps, params.images);
  with_kernel_types(params, [&](auto pixel, auto reduction) {
    using T = decltype(pixel);
    constexpr Reduction kReduction = decltype(reduction)::value;
    if constexpr (sizeof(T) > 1) {
      if (worth_interleaving<T>(params)) {
        for (int level = 0; level < params.level_count; ++level) {
          FeatureMap& map = params.levels[level];
          if (!is_interleaved<T>(map, params.channels)) map = staged<T>(context, params, map);
        }
        return launch_pooling<T, kReduction, true>(context, params, boxes);
      }
    }
    launch_pooling<T, kReduction, false>(context, params, boxes);
  });
}

}  // namespace torch_ops::region_pool
