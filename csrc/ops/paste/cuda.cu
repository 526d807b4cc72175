// One small kernel places the masks. In the next, each thread writes 16 bytes of the output.
#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/paste/geometry.h"

namespace torch_ops::paste {
namespace {

using namespace cuda;

template <class Real>
struct Place {
  Params params;
  Placement<Real>* placements;
  __device__ void operator()(int64_t i) const { placements[i] = place<Real>(params, i); }
};

// Out is T, or Bool for a thresholded result.
template <class T, class Out>
struct Paint {
  using Real = RealFor<T>;
  static constexpr int kCount = kPackSize<Out>;
  Params params;
  const Placement<Real>* placements;
  Divisor<int64_t> width, height;
  int64_t size;

  __device__ Out encode(Real value) const {
    if constexpr (std::is_same_v<Out, Bool>) {
      return {value > static_cast<Real>(params.threshold)};
    } else {
      return from_real<T>(value);
    }
  }

  __device__ Real pixel(int64_t index, int y, int x) const {
    const Placement<Real>& at = placements[index];
    if (y < at.y.pixels.begin || y >= at.y.pixels.end || x < at.x.pixels.begin ||
        x >= at.x.pixels.end)
      return at.background;
    const Blend<Real> along_x = at.x.blend(x, params.mask_width);
    return at.y.blend(y, params.mask_height).of([&](int row) {
      return along_x.of([&](int column) { return bordered<T>(params, index, row, column); });
    });
  }

  __device__ void operator()(int64_t pack) const {
    Out* const target = static_cast<Out*>(params.output) + pack * kCount;
    int64_t index = pack * kCount;
    int x = static_cast<int>(width.take(index)), y = static_cast<int>(height.take(index));
    const Placement<Real>& at = placements[index];
    const bool outside = y < at.y.pixels.begin || y >= at.y.pixels.end ||
                         x + kCount <= at.x.pixels.begin || x >= at.x.pixels.end;
    if (outside && x + kCount <= params.width)
      return store_pack(target, broadcast<Pack<Out, kCount>>(encode(at.background)));

    const int count = static_cast<int>(smaller<int64_t>(kCount, size - pack * kCount));
    TORCH_OPS_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      target[i] = encode(pixel(index, y, x));
      if (++x == params.width) x = 0, ++y;
      if (y == params.height) y = 0, ++index;
    }
  }
};

template <class T, class Out>
void paste(const CudaContext& context, const Params& params) {
  auto* const placements = context.scratch<Placement<RealFor<T>>>(params.boxes.rows);
  for_each_index(context, params.boxes.rows, Place<RealFor<T>>{params, placements});
  const int64_t size = params.boxes.rows * params.height * params.width;
  for_each_index(context, ceil_div<int64_t>(size, kPackSize<Out>),
                 Paint<T, Out>{params, placements, Divisor<int64_t>(params.width),
                               Divisor<int64_t>(params.height), size});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    params.thresholded ? paste<T, Bool>(context, params) : paste<T, T>(context, params);
  });
}

}  // namespace torch_ops::paste
