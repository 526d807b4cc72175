// A warp takes a stretch of one row of a canvas, and a thread a few of its pixels, in all channels.
#include <algorithm>

#include "core/divisor.h"
#include "ops/images/batch/params.h"
#include "pool/resample/pixel.cuh"

namespace torch_ops::batch {
namespace {

using namespace cuda;
using namespace resample;
using namespace resample::gpu;

constexpr int kThreads = 256, kTileRows = kThreads / kWarp, kTileColumns = 4 * kWarp;

// Kernel arguments, unlike a copy from the host, are kept by a captured graph.
constexpr int kImagesPerLaunch = 40;

struct Arguments : Params {
  Placed images[kImagesPerLaunch];
  bool is_uniform;  // the first stands for all
  int64_t first_image;
  Divisor<int64_t> across, down;  // tiles
};

template <class Real>
__device__ void write(const Params& params, int64_t index, Real value) {
  pool::with_output_type(params.epilogue.dtype, [&](auto element) {
    using Out = decltype(element);
    static_cast<Out*>(params.output)[index] = from_real<Out>(value);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    resize_kernel(const __grid_constant__ Launch<Arguments> launch) {
  using Real = RealFor<T>;
  const Params& params = launch;
  int64_t slot = launch.block();
  const int left = static_cast<int>(launch.across.take(slot)) * kTileColumns;
  const int y = static_cast<int>(launch.down.take(slot)) * kTileRows + threadIdx.x / kWarp;
  if (y >= params.height) return;
  const int64_t index = launch.first_image + slot;
  const Placed placed =
      params.in_batch(launch.images[launch.is_uniform ? 0 : slot], launch.is_uniform ? index : 0);
  if (left == 0 && y == 0 && threadIdx.x == 0) params.write_placement(index, placed);

  const Image& image = placed.image;
  const Axis<Real> down(image.height, placed.rows.size()),
      across(image.width, placed.columns.size());
  const int64_t channel_stride = params.index(0, 1, 0, 0);
  const int row = y - placed.rows.begin, right = smaller(left + kTileColumns, params.width);
  TORCH_OPS_NO_UNROLL
  for (int x = left + threadIdx.x % kWarp; x < right; x += kWarp) {
    const auto write_pixel = [&](auto value_of) {
      int64_t at = params.index(index, 0, y, x);
      TORCH_OPS_NO_UNROLL
      for (int64_t channel = 0; channel < params.channels; ++channel, at += channel_stride)
        write(params, at, value_of(channel));
    };
    const auto write_resized = [&](auto resized) {
      write_pixel([&](int64_t channel) {
        return std::fma(resized(params.counterpart(channel)), params.epilogue.gain<Real>(channel),
                        params.epilogue.bias<Real>(channel));
      });
    };
    const int column = x - placed.columns.begin;
    if (row < 0 || row >= down.target || column < 0 || column >= across.target) {
      write_pixel([&](int64_t channel) { return static_cast<Real>(params.border(channel)); });
    } else if (params.antialias && placed.shrinks()) {
      const TriangleTaps<Real> ys = down.triangle(row), xs = across.triangle(column);
      write_resized([&](int64_t channel) {
        return weighted_mean(ys, [&](int source_y) {
          const T* const source = computed(image.row<T>(channel, source_y));
          return weighted_mean(xs, [&](int source_x) { return read(image, source, source_x); });
        });
      });
    } else {
      const LinearTaps<Real> ys = down.linear(row, params.rounding),
                             xs = across.linear(column, params.rounding);
      write_resized([&](int64_t channel) {
        return blend(along_row(image, image.row<T>(channel, ys.first), xs), ys.first_weight,
                     along_row(image, image.row<T>(channel, ys.second), xs), ys.second_weight);
      });
    }
  }
}

}  // namespace

void run(const CudaContext& context, const Params& params, const std::vector<Placed>& images) {
  Arguments arguments{};
  static_cast<Params&>(arguments) = params;
  arguments.is_uniform = images.size() == 1;
  arguments.across = Divisor<int64_t>(ceil_div(params.width, kTileColumns));
  arguments.down = Divisor<int64_t>(ceil_div(params.height, kTileRows));
  const int64_t tiles = arguments.across.value() * arguments.down.value();
  const auto listed = static_cast<int64_t>(images.size());
  for (int64_t first = 0; first < listed; first += kImagesPerLaunch) {
    const int64_t part = smaller<int64_t>(listed - first, kImagesPerLaunch);
    std::copy_n(images.begin() + first, part, arguments.images);
    arguments.first_image = first;
    const int64_t count = arguments.is_uniform ? params.count : part;
    pool::with_output_type(images[0].image.dtype, [&](auto element) {
      launch(context, resize_kernel<decltype(element)>, {count * tiles, kThreads}, arguments);
    });
  }
}

}  // namespace torch_ops::batch
