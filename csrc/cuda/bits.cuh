// Words that stand for a set of lanes or rows, and what the lanes of a warp find together.
#pragma once

#include "cuda/launch.cuh"

namespace torch_ops::cuda {

// The position of the lowest bit that is set.
__device__ inline int lowest_bit(uint32_t bits) { return __popc(~bits & (bits - 1)); }

// Every lane gets it.
template <class Int>
__device__ Int least_in_warp(Int value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof value == 4) {
    return __reduce_min_sync(~0u, value);
  } else
#endif
  {
    TORCH_OPS_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2)
      value = smaller(value, __shfl_sync(~0u, value, threadIdx.x % kWarp ^ distance));
    return value;
  }
}

}  // namespace torch_ops::cuda
