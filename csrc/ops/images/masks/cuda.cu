// A thread takes a pack of columns down a strip of rows, and keeps what the rows share in
// registers.
#include "core/divisor.h"
#include "ops/images/masks/params.h"
#include "pool/resample/pixel.cuh"

namespace torch_ops::masks {
namespace {

using namespace cuda;
using namespace resample;
using namespace resample::gpu;

constexpr int kThreads = 128, kStripRows = 16, kTileRows = kThreads / kWarp * kStripRows;

struct Arguments : Params {
  Divisor<int64_t> across, down;  // tiles
};

template <class T>
class Thresholded {
 public:
  using Result = Pack<uint8_t, 4>;

  __device__ Thresholded(const Params& params, int64_t index, int x)
      : params_(params), index_(index), down_(params.masks.height, params.height) {
    const Axis<Real> across(params.masks.width, params.width);
    TORCH_OPS_UNROLL
    for (int i = 0; i < Result::kSize; ++i)
      taps_[i] = across.linear(smaller(x + i, params.width - 1), params.rounding);
  }

  __device__ Result row(int y) {
    const LinearTaps<Real> taps = down_.linear(y, params_.rounding);
    if (taps.first != upper_y_) upper_ = taps.first == lower_y_ ? lower_ : stretched(taps.first);
    if (taps.second != lower_y_)
      lower_ = taps.second == taps.first ? upper_ : stretched(taps.second);
    upper_y_ = taps.first;
    lower_y_ = taps.second;
    const auto threshold = static_cast<Real>(params_.threshold);
    return make_pack<Result>([&](int i) {
      return blend(upper_.values[i], taps.first_weight, lower_.values[i], taps.second_weight) >
             threshold;
    });
  }

 private:
  using Real = RealFor<T>;
  using Line = Pack<Real, Result::kSize>;

  __device__ Line stretched(int y) const {
    const T* const source = computed(params_.masks.row<T>(index_, y));
    return make_pack<Line>([&](int i) { return along_row(params_.masks, source, taps_[i]); });
  }

  const Params& params_;
  const int64_t index_;
  const Axis<Real> down_;
  LinearTaps<Real> taps_[Result::kSize];
  Line upper_{}, lower_{};
  int upper_y_ = -1, lower_y_ = -1;
};

template <class Word>
class Nearest {
 public:
  using Result = Pack<Word, smaller(kPackSize<Word>, 4)>;

  __device__ Nearest(const Params& params, int64_t index, int x)
      : masks_(params.masks), index_(index), down_(params.masks.height, params.height) {
    const Axis<float> across(params.masks.width, params.width);
    TORCH_OPS_UNROLL
    for (int i = 0; i < Result::kSize; ++i)
      offsets_[i] = across.nearest(smaller(x + i, params.width - 1)) * masks_.column_stride;
  }

  __device__ Result row(int y) const {
    const Word* const source = computed(masks_.row<Word>(index_, down_.nearest(y)));
    return make_pack<Result>([&](int i) { return load_one(source + offsets_[i]); });
  }

 private:
  const Image& masks_;
  const int64_t index_;
  const Axis<float> down_;
  int64_t offsets_[Result::kSize];
};

// It writes only the windows.
template <class Resizer>
__global__ void __launch_bounds__(kThreads, 4)
    resize_kernel(const __grid_constant__ Launch<Arguments> launch) {
  using Result = typename Resizer::Result;
  __shared__ Window shared_window;
  const Params& params = launch;
  int64_t index = launch.block();
  const int x =
      (static_cast<int>(launch.across.take(index)) * kWarp + threadIdx.x % kWarp) * Result::kSize;
  const int top =
      static_cast<int>(launch.down.take(index)) * kTileRows + threadIdx.x / kWarp * kStripRows;
  if (threadIdx.x == 0) shared_window = params.window(index);
  __syncthreads();

  const Window window = shared_window;
  const Range<int> rows{larger(top, window.rows.begin), smaller(top + kStripRows, window.rows.end)};
  const Range<int> lanes{larger(window.columns.begin - x, 0),
                         smaller(window.columns.end - x, Result::kSize)};
  if (rows.size() <= 0 || lanes.size() <= 0) return;
  Resizer resizer(params, index, x);
  auto* target = static_cast<typename Result::Element*>(params.output) +
                 (index * params.height + rows.begin) * params.width + x;
  for (int y = rows.begin; y < rows.end; ++y, target += params.width) {
    const Result pack = resizer.row(y);
    if (lanes.size() == Result::kSize) {
      store_unaligned(target, pack);
      continue;
    }
    TORCH_OPS_UNROLL
    for (int i = 0; i < Result::kSize; ++i) {
      if (i >= lanes.begin && i < lanes.end) store_one(target + i, pack.values[i]);
    }
  }
}

template <class Resizer>
void resize(const CudaContext& context, const Params& params) {
  const int64_t across = ceil_div(params.width, kWarp * Resizer::Result::kSize),
                down = ceil_div(params.height, kTileRows);
  launch(context, resize_kernel<Resizer>, {params.count * down * across, kThreads},
         Arguments{params, Divisor(across), Divisor(down)});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  if (params.has_boxes) fill_bytes(context, params.output, 0, params.output_bytes());
  if (params.is_nearest) {
    return with_word_type(params.element_bytes,
                          [&](auto word) { resize<Nearest<decltype(word)>>(context, params); });
  }
  with_pixel_type(params.masks.dtype,
                  [&](auto element) { resize<Thresholded<decltype(element)>>(context, params); });
}

}  // namespace torch_ops::masks
