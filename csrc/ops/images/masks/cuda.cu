// A thread takes a word of columns down a strip of rows, and keeps what the rows share in
// registers. Its stores are aligned words, wherever a row starts.
#include "core/divisor.h"
#include "ops/images/masks/params.h"
#include "pool/resample/pixel.cuh"

namespace torch_ops::masks {
namespace {

using namespace cuda;
using namespace resample;
using namespace resample::gpu;

constexpr int kThreads = 128, kWarps = kThreads / kWarp;

// The taps of 16 columns would leave registers for too few threads.
template <class Element>
using Word = std::conditional_t<(sizeof(Element) < 8), uint64_t, Element>;

template <class Element>
constexpr int kWordColumns = sizeof(Word<Element>) / sizeof(Element);

template <class Element>
constexpr int kBits = 8 * sizeof(Element);

struct Arguments : Params {
  float narrow_threshold;
  int strip_rows;
  int helpers;  // 1 if rows start inside words. A warp's first lane then only feeds its second
  Divisor<int64_t> across, down;  // tiles
};

template <class T, class Offset>
class Thresholded {
 public:
  using Real = RealFor<T>;
  using Element = uint8_t;
  struct alignas(16) Row : LinearTaps<Real> {};

  static __device__ Row row_at(const Params& params, int y) {
    return {Axis<Real>(params.masks.height, params.height).linear(y, params.rounding)};
  }

  __device__ Thresholded(const Arguments& params, int64_t index, int x)
      : mask_(computed(params.masks.row<T>(index, 0))),
        row_stride_(params.masks.row_stride),
        threshold_(sizeof(Real) == 4 ? params.narrow_threshold
                                     : static_cast<Real>(params.threshold)),
        taps_(params.masks, params.width, params.rounding, x, 1) {}

  __device__ uint64_t resized(Row row) {
    if (row.first != upper_y_ || row.second != lower_y_) {
      upper_ = row.first == lower_y_ ? lower_ : taps_.stretched(mask_ + row.first * row_stride_);
      lower_ = taps_.stretched(mask_ + row.second * row_stride_);
      upper_y_ = row.first;
      lower_y_ = row.second;
    }
    uint32_t halves[2] = {};
    TORCH_OPS_UNROLL
    for (int i = 0; i < kWordColumns<Element>; ++i) {
      if (blend(upper_.values[i], row.first_weight, lower_.values[i], row.second_weight) >
          threshold_)
        halves[i / 4] |= 1u << i % 4 * 8;
    }
    return uint64_t{halves[1]} << 32 | halves[0];
  }

 private:
  using Taps = ColumnTaps<T, Offset, kWordColumns<Element>>;
  const T* const mask_;
  const int64_t row_stride_;
  const Real threshold_;
  const Taps taps_;
  typename Taps::Line upper_{}, lower_{};
  int upper_y_ = -1, lower_y_ = -1;
};

template <class T, class Offset>
class Nearest {
 public:
  using Element = T;
  using Row = int64_t;  // its offset

  static __device__ Row row_at(const Params& params, int y) {
    return Axis<float>(params.masks.height, params.height).nearest(y) * params.masks.row_stride;
  }

  __device__ Nearest(const Params& params, int64_t index, int x)
      : mask_(computed(params.masks.row<Element>(index, 0))) {
    const Axis<float> across(params.masks.width, params.width);
    TORCH_OPS_UNROLL
    for (int i = 0; i < kWordColumns<Element>; ++i) {
      offsets_[i] = across.nearest(clamped(x + i, 0, params.width - 1)) *
                    static_cast<Offset>(params.masks.column_stride * sizeof(T));
    }
  }

  __device__ Word<T> resized(Row row) const {
    const Element* const source = computed(mask_ + row);
    Word<T> word = load_one(plus_bytes(source, offsets_[0]));
    if constexpr (kWordColumns<T> > 1) {
      TORCH_OPS_UNROLL
      for (int i = 1; i < kWordColumns<T>; ++i)
        word |= Word<T>{load_one(plus_bytes(source, offsets_[i]))} << i * kBits<T>;
    }
    return word;
  }

 private:
  const Element* const mask_;
  Offset offsets_[kWordColumns<Element>];
};

// Writes the word that starts at column x of a row. All lanes of the warp call this.
template <class Element>
__device__ void write_word(Element* row, int width, int x, Word<Element> word, bool is_helper) {
  constexpr int kColumns = kWordColumns<Element>;
  if constexpr (kColumns > 1) {
    // The aligned word that holds column x starts with the last bytes of the lane before.
    if (const int bytes = reinterpret_cast<uintptr_t>(row) % sizeof word) {
      word = word << 8 * bytes | __shfl_up_sync(~0u, word, 1) >> (64 - 8 * bytes);
      x -= bytes / static_cast<int>(sizeof(Element));
    }
  }
  if (is_helper || x >= width) return;
  if (x >= 0 && x + kColumns <= width)
    return store_one(reinterpret_cast<Word<Element>*>(row + x), word);
  if constexpr (kColumns > 1) {
    const int end = smaller(x + kColumns, width);
    TORCH_OPS_NO_UNROLL
    for (; x < end; ++x, word >>= kBits<Element>) {
      if (x >= 0) store_one(row + x, static_cast<Element>(word));
    }
  }
}

template <class Resizer>
__global__ void __launch_bounds__(kThreads, 3)
    resize_kernel(const __grid_constant__ Launch<Arguments> launch) {
  using Element = typename Resizer::Element;
  constexpr int kColumns = kWordColumns<Element>;
  __shared__ typename Resizer::Row rows[kThreads];
  __shared__ Window shared_window;
  const Params& params = launch;
  const int thread = threadIdx.x, lane = thread % kWarp - launch.helpers;
  int64_t index = launch.block();
  const int x =
      (static_cast<int>(launch.across.take(index)) * (kWarp - launch.helpers) + lane) * kColumns;
  const int tile_top = static_cast<int>(launch.down.take(index)) * kWarps * launch.strip_rows;
  rows[thread] = Resizer::row_at(params, smaller(tile_top + thread, params.height - 1));
  if (thread == 0) shared_window = params.window(index);
  __syncthreads();

  const Window window = shared_window;
  const Range<int> columns{larger(window.columns.begin - x, 0),
                           smaller(window.columns.end - x, kColumns)};
  const Range<int> inside = columns.size() > 0 ? window.rows : Range<int>{};
  [[maybe_unused]] uint64_t kept = 0;
  if (kColumns > 1 && columns.size() > 0)
    kept = ~uint64_t{0} >> (64 - columns.size() * kBits<Element>) << columns.begin * kBits<Element>;

  Resizer resizer(launch, index, x);
  const int top = tile_top + thread / kWarp * launch.strip_rows;
  const int bottom = smaller(top + launch.strip_rows, params.height);
  Element* row =
      static_cast<Element*>(params.output) + (index * params.height + top) * params.width;
  TORCH_OPS_NO_UNROLL
  for (int y = top; y < bottom; ++y, row += params.width) {
    Word<Element> word{};
    if (y >= inside.begin && y < inside.end) {
      word = resizer.resized(rows[y - tile_top]);
      if constexpr (kColumns > 1) word &= kept;
    }
    write_word(row, params.width, x, word, lane < 0);
  }
}

template <class Resizer>
void resize(const CudaContext& context, const Params& params) {
  constexpr int kColumns = kWordColumns<typename Resizer::Element>;
  const int helpers = kColumns > 1 && (params.width % kColumns != 0 ||
                                       !is_aligned(params.output, sizeof(uint64_t)));
  const int64_t across =
      ceil_div(params.width + helpers * (kColumns - 1), (kWarp - helpers) * kColumns);
  const int strip_rows = strip_height(params.count * params.height * across, kWarp);
  const int64_t down = ceil_div(params.height, kWarps * strip_rows);
  launch(context, resize_kernel<Resizer>, {params.count * down * across, kThreads},
         Arguments{params, static_cast<float>(params.threshold), strip_rows, helpers,
                   Divisor(across), Divisor(down)});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_offset_type(1.0 * row_span(params.masks) * params.element_bytes, [&](auto offset) {
    using Offset = decltype(offset);
    if (params.is_nearest) {
      return with_word_type(params.element_bytes, [&](auto element) {
        resize<Nearest<decltype(element), Offset>>(context, params);
      });
    }
    with_pixel_type(params.masks.dtype, [&](auto element) {
      resize<Thresholded<decltype(element), Offset>>(context, params);
    });
  });
}

}  // namespace torch_ops::masks
