// Picks a route for a call of region pooling, and launches it.
#include <algorithm>

#include "pool/cuda/staging.cuh"
#include "pool/cuda/tabled.cuh"
#include "pool/cuda/tiling.cuh"
#include "pool/cuda/untabled.cuh"

namespace torch_ops::pool {
namespace {

using namespace gpu;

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

template <class T, Reduction kReduction, bool kInterleaved>
void launch_pooling(const CudaContext& context, const Params& params,
                    const std::vector<BoxRows>& boxes) {
  PoolArguments arguments{};
  arguments.params = params;
  if (params.image_maps)
    arguments.params.image_maps = upload(context, params.image_maps, params.images);
  const Tiling& tiling = arguments.tiling = Tiler<T, kInterleaved>(params).choose();
  size_t shared_bytes = tiling.tap_capacity * sizeof(Tap<RealFor<T>>);
  arguments.stores_packs = stores_packs<T>(params);
  if (kInterleaved && !arguments.stores_packs)
    shared_bytes += (tiling.bins.value() | 1) * tiling.channel_step * sizeof(T);

  for_each_launch(arguments, boxes, [&](int64_t jobs) {
    if (tiling.tap_capacity == 0) {
      const int64_t blocks = ceil_div<int64_t>(jobs * tiling.threads, kMaxThreads);
      launch(context, untabled_kernel<T, kReduction>, {smaller(blocks, kBlocksToFill), kMaxThreads},
             arguments);
    } else {
      if (tiling.may_leave_jobs) arguments.left_over = context.scratch<bool>(jobs);
      launch(context, pool_kernel<T, kReduction, kInterleaved>,
             {jobs, tiling.threads, shared_bytes}, arguments);
      if (tiling.may_leave_jobs)
        launch(context, untabled_kernel<T, kReduction>, {smaller(jobs, kOneWave), kMaxThreads},
               arguments);
    }
  });
}

}  // namespace

void run(const CudaContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  with_pixel_type(params.dtype, [&](auto pixel) {
    using T = decltype(pixel);
    with_reduction<T>(params.sampling.method, [&](auto reduction) {
      constexpr Reduction kReduction = decltype(reduction)::value;
      if constexpr (sizeof(T) > 1) {
        if (worth_interleaving<T>(params))
          return launch_pooling<T, kReduction, true>(context, staged<T>(context, params), boxes);
      }
      launch_pooling<T, kReduction, false>(context, params, boxes);
    });
  });
}

}  // namespace torch_ops::pool
