// The result is mostly background, so it is filled whole, and then each mask is painted on its box.
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/images/paste/geometry.h"

namespace torch_ops::paste {
namespace {

using namespace cuda;

constexpr int kThreads = 256, kWarps = kThreads / kWarp;

struct Arguments : Params {
  int blocks_per_mask;
};

// A warp takes a row at a time. Out is T, or Bool for a thresholded result.
template <class T, class Out>
__global__ void __launch_bounds__(kThreads, 4)
    paint_kernel(const __grid_constant__ Launch<Arguments> launch) {
  using Real = RealFor<T>;
  __shared__ Placement<Real> placement;
  const Params& params = launch;
  const int64_t index = launch.block() / launch.blocks_per_mask;
  if (threadIdx.x == 0) placement = place<Real>(params, index);
  __syncthreads();

  const Placement<Real> at = placement;
  const bool is_broken = at.background != 0;
  const Range<int> rows = is_broken ? Range<int>{0, params.height} : at.y.pixels;
  const Range<int> columns = is_broken ? Range<int>{0, params.width} : at.x.pixels;
  const auto threshold = static_cast<Real>(params.threshold);
  const int warp =
      static_cast<int>(launch.block() % launch.blocks_per_mask) * kWarps + threadIdx.x / kWarp;
  for (int y = rows.begin + warp; y < rows.end; y += launch.blocks_per_mask * kWarps) {
    const Blend<Real> along_y = at.y.blend(y, params.mask_height);
    MaskRow<T> above(params, index, along_y.first), below(params, index, along_y.first + 1);
    above.pixels = computed(above.pixels);
    below.pixels = computed(below.pixels);
    Out* const target =
        static_cast<Out*>(params.output) + (index * params.height + y) * params.width;
    for (int x = columns.begin + threadIdx.x % kWarp; x < columns.end; x += kWarp) {
      const Blend<Real> along_x = at.x.blend(x, params.mask_width);
      const Real value = is_broken ? at.background : along_y.of([&](int row) {
        return along_x.of(
            [&](int column) { return (row == along_y.first ? above : below)[column]; });
      });
      if constexpr (std::is_same_v<Out, Bool>) {
        target[x] = {value > threshold};
      } else {
        target[x] = from_real<T>(value);
      }
    }
  }
}

template <class T, class Out>
void paste(const CudaContext& context, const Params& params) {
  const int64_t masks = params.boxes.count;
  const bool background = params.thresholded && 0 > static_cast<RealFor<T>>(params.threshold);
  fill_bytes(context, params.output, background,
             masks * params.height * params.width * sizeof(Out));
  const int64_t blocks =
      smaller<int64_t>(ceil_div(kBlocksToFill / 2, masks), ceil_div(params.height, kWarps));
  launch(context, paint_kernel<T, Out>, {masks * blocks, kThreads},
         Arguments{params, static_cast<int>(blocks)});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    if (params.thresholded) return paste<T, Bool>(context, params);
    paste<T, T>(context, params);
  });
}

}  // namespace torch_ops::paste
