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

template <class T>
TORCH_OPS_INLINE RealFor<T> read(const Image& image, const T* row, int x) {
  return to_real(cuda::load_one(row + x * image.column_stride));
}

template <class T, class Real>
TORCH_OPS_INLINE Real along_row(const Image& image, const T* row, LinearTaps<Real> x) {
  return blend(read(image, row, x.first), x.first_weight, read(image, row, x.second),
               x.second_weight);
}

// The mean of value(pixel), under the triangle's weights.
template <class Real, class Value>
TORCH_OPS_INLINE Real weighted_mean(TriangleTaps<Real> taps, Value value) {
  Real sum = 0, total = 0;
  TORCH_OPS_NO_UNROLL
  for (int pixel = taps.pixels.begin; pixel < taps.pixels.end; ++pixel) {
    const Real weight = taps.weight(pixel);
    if (weight > 0) sum = multiply_add(value(pixel), weight, sum);
    total += weight;
  }
  return sum / total;
}

}  // namespace torch_ops::resample::gpu
