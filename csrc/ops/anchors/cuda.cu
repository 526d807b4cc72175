// Each thread writes one anchor.
#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/anchors/params.h"

namespace torch_ops::anchors {
namespace {

using namespace cuda;

constexpr int kThreads = 256;

struct Arguments {
  Params params;
  Divisor<int64_t> count, width;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    anchors_kernel(const __grid_constant__ Launch<Arguments> launch) {
  const int64_t index = launch.block() * kThreads + threadIdx.x;
  int64_t y = index;
  const int64_t anchor = launch.count.take(y), x = launch.width.take(y);
  if (y >= launch.params.height) return;
  store_pack(
      static_cast<T*>(launch.params.output) + 4 * index, make_pack<Pack<T, 4>>([&](int corner) {
        return from_real<T>(coordinate<T>(launch.params, anchor, corner, corner % 2 ? y : x));
      }));
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_anchor_type(params.dtype, [&](auto element) {
    launch(context, anchors_kernel<decltype(element)>,
           ceil_div<int64_t>(params.height * params.width * params.count, kThreads), kThreads,
           Arguments{params, Divisor<int64_t>(params.count), Divisor<int64_t>(params.width)});
  });
}

}  // namespace torch_ops::anchors
