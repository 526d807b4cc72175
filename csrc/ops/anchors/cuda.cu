// Each thread writes one anchor.
#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/anchors/params.h"

namespace torch_ops::anchors {
namespace {

using namespace cuda;

template <class T>
struct WriteAnchor {
  Params params;
  Divisor<int64_t> count, width;

  __device__ void operator()(int64_t index) const {
    int64_t y = index;
    const int64_t anchor = count.take(y), x = width.take(y);
    store_unaligned(
        static_cast<T*>(params.output) + 4 * index, make_pack<Pack<T, 4>>([&](int corner) {
          return from_real<T>(coordinate<T>(params, anchor, corner, corner % 2 ? y : x));
        }));
  }
};

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_anchor_type(params.dtype, [&](auto element) {
    for_each_index(
        context, params.height * params.width * params.count,
        WriteAnchor<decltype(element)>{params, Divisor(params.count), Divisor(params.width)});
  });
}

}  // namespace torch_ops::anchors
