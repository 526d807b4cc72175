// A warp takes a strip of a canvas. Its lanes take neighbouring columns, so that each load and
// store of the warp touches few cache lines.
#include <algorithm>

#include "core/divisor.h"
#include "ops/images/batch/params.h"
#include "pool/cuda/planes.cuh"
#include "pool/resample/pixel.cuh"

namespace torch_ops::batch {
namespace {

using namespace cuda;
using namespace resample;
using namespace resample::gpu;

constexpr int kThreads = 128, kWarps = kThreads / kWarp;

// Kernel arguments, unlike a copy from the host, are kept by a captured graph.
constexpr int kImagesPerLaunch = 40;

struct Arguments : Params {
  Placed images[kImagesPerLaunch];
  bool is_uniform;  // the first stands for all
  int64_t first_image;
  int strip_rows;
  Divisor<int64_t> across, down;  // tiles
};

// A resizer's row(y, emit) calls emit(channel, values) with the thread's kColumns of each of the
// result's channels. Its rows and columns count from the window's corner.

template <class T, class Offset>
class Bilinear {
 public:
  using Real = RealFor<T>;
  static constexpr int kColumns = 4, kMostRows = 4;

  __device__ Bilinear(const Params& params, const Placed& placed, int column)
      : params_(params),
        image_(placed.image),
        down_(image_.height, placed.rows.size()),
        taps_(image_, placed.columns.size(), params.rounding, column, kWarp) {}

  template <class Emit>
  __device__ void row(int y, Emit emit) const {
    const LinearTaps<Real> ys = down_.linear(y, params_.rounding);
    const int64_t step = params_.flips_channels ? -image_.channel_stride : image_.channel_stride;
    const T* upper_row = image_.row<T>(params_.counterpart(0), ys.first);
    const T* lower_row = image_.row<T>(params_.counterpart(0), ys.second);
    TORCH_OPS_NO_UNROLL
    for (int64_t channel = 0; channel < params_.channels; ++channel) {
      const auto upper = taps_.stretched(upper_row), lower = taps_.stretched(lower_row);
      upper_row += step;
      lower_row += step;
      emit(channel, make_pack<Pack<Real, kColumns>>([&](int i) {
             return blend(upper.values[i], ys.first_weight, lower.values[i], ys.second_weight);
           }));
    }
  }

 private:
  const Params& params_;
  const Image& image_;
  const Axis<Real> down_;
  const ColumnTaps<T, Offset, kColumns> taps_;
};

// A pixel has many taps, so a thread takes only one, and a few channels share each weight.
template <class T>
class Antialiased {
 public:
  using Real = RealFor<T>;
  static constexpr int kColumns = 1, kMostRows = 1;

  __device__ Antialiased(const Params& params, const Placed& placed, int column)
      : params_(params),
        image_(placed.image),
        down_(image_.height, placed.rows.size()),
        xs_(Axis<Real>(image_.width, placed.columns.size())
                .triangle(clamped(column, 0, placed.columns.size() - 1))) {}

  template <class Emit>
  __device__ void row(int y, Emit emit) const {
    const TriangleTaps<Real> ys = down_.triangle(y);
    const Real x_share = share_of(xs_), y_share = share_of(ys);
    const int64_t step = params_.flips_channels ? -image_.channel_stride : image_.channel_stride;
    const int64_t column_bytes = image_.column_stride * sizeof(T);
    TORCH_OPS_NO_UNROLL
    for (int64_t first = 0; first < params_.channels; first += kChannels) {
      const auto present = static_cast<int>(smaller<int64_t>(params_.channels - first, kChannels));
      const Values sums = weighted_sum(ys, [&](int source_y) {
        const pool::gpu::Planes<T, kChannels> planes(
            image_.row<T>(params_.counterpart(first), source_y), step, present);
        return broadcast<Values>(x_share) *
               weighted_sum(xs_, [&](int x) { return planes.read(x * column_bytes); });
      });
      TORCH_OPS_UNROLL
      for (int i = 0; i < kChannels; ++i) {
        if (i < present) emit(first + i, Pack<Real, 1>{sums.values[i] * y_share});
      }
    }
  }

 private:
  static constexpr int kChannels = 4;
  using Values = Pack<Real, kChannels>;

  static __device__ Real share_of(TriangleTaps<Real> taps) {
    Real total = 0;
    TORCH_OPS_NO_UNROLL
    for (int pixel = taps.pixels.begin; pixel < taps.pixels.end; ++pixel)
      total += taps.weight(pixel);
    return 1 / total;
  }

  template <class Read>
  static __device__ Values weighted_sum(TriangleTaps<Real> taps, Read read) {
    Values sum = broadcast<Values>(0);
    TORCH_OPS_NO_UNROLL
    for (int pixel = taps.pixels.begin; pixel < taps.pixels.end; ++pixel) {
      const Real weight = taps.weight(pixel);
      const Values values = read(pixel);
      if (weight > 0) sum = cuda::multiply_add(values, broadcast<Values>(weight), sum);
    }
    return sum;
  }

  const Params& params_;
  const Image& image_;
  const Axis<Real> down_;
  const TriangleTaps<Real> xs_;
};

// The epilogue's and the borders' numbers, converted once for the block.
template <class Real>
struct alignas(4 * sizeof(Real)) Levels {
  Real gain, bias, border;
};

template <class Resizer, class Real = typename Resizer::Real>
__global__ void __launch_bounds__(kThreads, 4)
    resize_kernel(const __grid_constant__ Launch<Arguments> launch) {
  constexpr int kColumns = Resizer::kColumns, kLastLevels = pool::kMaxNormalisedChannels - 1;
  using Line = Pack<Real, kColumns>;
  __shared__ Levels<Real> levels[kLastLevels + 1];
  const Params& params = launch;
  const int thread = threadIdx.x;
  if (thread <= kLastLevels) {
    levels[thread] = {params.epilogue.gain<Real>(thread), params.epilogue.bias<Real>(thread),
                      static_cast<Real>(params.border(thread))};
  }
  __syncthreads();

  int64_t slot = launch.block();
  const int x = static_cast<int>(launch.across.take(slot)) * kColumns * kWarp + thread % kWarp;
  const int top =
      (static_cast<int>(launch.down.take(slot)) * kWarps + thread / kWarp) * launch.strip_rows;
  if (top >= params.height || x >= params.width) return;
  const int64_t index = launch.first_image + slot;
  const Placed placed =
      params.in_batch(launch.images[launch.is_uniform ? 0 : slot], launch.is_uniform ? index : 0);
  if (x == 0 && top == 0) params.write_placement(index, placed);

  const Resizer resizer(params, placed, x - placed.columns.begin);
  const int64_t channel_stride = params.index(0, 1, 0, 0),
                warp_stride = params.index(0, 0, 0, kWarp);
  // Bit i is for the thread's column i.
  uint32_t on_canvas = 0, in_window = 0;
  TORCH_OPS_UNROLL
  for (int i = 0, column = x; i < kColumns; ++i, column += kWarp) {
    on_canvas |= uint32_t{column < params.width} << i;
    in_window |= uint32_t{column >= placed.columns.begin && column < placed.columns.end} << i;
  }
  TORCH_OPS_NO_UNROLL
  for (int y = top; y < smaller(top + launch.strip_rows, params.height); ++y) {
    const int64_t start = params.index(index, 0, y, x);
    const bool has_image = y >= placed.rows.begin && y < placed.rows.end;
    const auto write = [&](int64_t channel, Line line) {
      const Levels<Real> own = levels[smaller<int64_t>(channel, kLastLevels)];
      TORCH_OPS_UNROLL
      for (int i = 0; i < kColumns; ++i) {
        line.values[i] = has_image && (in_window >> i & 1)
                             ? std::fma(line.values[i], own.gain, own.bias)
                             : own.border;
      }
      pool::with_output_type(params.epilogue.dtype, [&](auto element) {
        using Out = decltype(element);
        Out* target = static_cast<Out*>(params.output) + start + channel * channel_stride;
        TORCH_OPS_UNROLL
        for (int i = 0; i < kColumns; ++i, target = computed(target + warp_stride)) {
          if (i == 0 || (on_canvas >> i & 1))
            store_pack<Cache::kKeep>(target, Pack<Out, 1>{from_real<Out>(line.values[i])});
        }
      });
    };
    if (has_image) {
      resizer.row(y - placed.rows.begin, write);
    } else {
      TORCH_OPS_NO_UNROLL
      for (int64_t channel = 0; channel < params.channels; ++channel) write(channel, Line{});
    }
  }
}

template <class Resizer>
void resize(const CudaContext& context, const Params& params, const std::vector<Placed>& images) {
  Arguments arguments{};
  static_cast<Params&>(arguments) = params;
  arguments.is_uniform = images.size() == 1;
  const int64_t across = ceil_div(params.width, Resizer::kColumns * kWarp);
  arguments.strip_rows = strip_height(params.count * params.height * across, Resizer::kMostRows);
  const int64_t down = ceil_div(params.height, kWarps * arguments.strip_rows);
  arguments.across = Divisor(across);
  arguments.down = Divisor(down);
  const auto listed = static_cast<int64_t>(images.size());
  for (int64_t first = 0; first < listed; first += kImagesPerLaunch) {
    const int64_t part = smaller<int64_t>(listed - first, kImagesPerLaunch);
    std::copy_n(images.begin() + first, part, arguments.images);
    arguments.first_image = first;
    const int64_t count = arguments.is_uniform ? params.count : part;
    launch(context, resize_kernel<Resizer>, {count * down * across, kThreads}, arguments);
  }
}

}  // namespace

void run(const CudaContext& context, const Params& params, const std::vector<Placed>& images) {
  int64_t span = 0;
  for (const Placed& placed : images) span = larger(span, row_span(placed.image));
  pool::with_output_type(images[0].image.dtype, [&](auto element) {
    using T = decltype(element);
    if (params.antialias) return resize<Antialiased<T>>(context, params, images);
    with_offset_type(1.0 * span * sizeof(T), [&](auto offset) {
      resize<Bilinear<T, decltype(offset)>>(context, params, images);
    });
  });
}

}  // namespace torch_ops::batch
