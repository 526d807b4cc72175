// Resizing on CUDA, where a thread computes its own taps and reads them through the cache.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "pool/resample/axis.h"

namespace torch_ops::resample::gpu {

template <class Real>
TORCH_OPS_INLINE Real multiply_add(Real a, Real b, Real c) {
  return std::fma(a, b, c);
}

#include "pool/resample/filters.h"

// In elements, from the first pixel of a row to its last.
inline int64_t row_span(const Image& image) { return (image.width - 1) * image.column_stride; }

// How many of a result's rows a warp takes. More share their columns' taps, and fewer fill the GPU.
inline int strip_height(int64_t warp_rows, int most) {
  return static_cast<int>(clamped<int64_t>(warp_rows / (4 * cuda::kBlocksToFill), 1, most));
}

template <class T, class Offset>
__device__ RealFor<T> read(const T* origin, Offset bytes) {
  return to_real(cuda::load_one(cuda::plus_bytes(origin, bytes)));
}

// The taps of a thread's columns, which serve every row and channel.
template <class T, class Offset, int kCount>
class ColumnTaps {
 public:
  using Real = RealFor<T>;
  using Line = cuda::Pack<Real, kCount>;

  // Columns that are not among the `width` of the result repeat its nearest.
  __device__ ColumnTaps(const Image& image, int width, Rounding rounding, int first, int step) {
    const Axis<Real> across(image.width, width);
    const auto stride = static_cast<Offset>(image.column_stride * sizeof(T));
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto taps = across.linear(clamped(first + i * step, 0, width - 1), rounding);
      taps_[i] = {taps.first * stride, taps.second * stride, taps.second_weight};
    }
  }

  __device__ Line stretched(const T* row) const {
    row = cuda::computed(row);
    return cuda::make_pack<Line>([&](int i) {
      const auto [left, right, fraction] = taps_[i];
      return blend<Real>(read(row, left), 1 - fraction, read(row, right), fraction);
    });
  }

 private:
  struct {
    Offset left, right;
    Real fraction;
  } taps_[kCount];
};

}  // namespace torch_ops::resample::gpu
