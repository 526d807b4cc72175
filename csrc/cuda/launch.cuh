// The one place where kernels are launched.
#pragma once

#include <cuda_runtime_api.h>

#include "core/contexts.h"
#include "core/portable.h"

// The tests define this to run kernels on the CPU.
#ifndef TORCH_OPS_LAUNCH
#define TORCH_OPS_LAUNCH(kernel, grid, threads, stream, arguments) \
  kernel<<<grid, threads, 0, stream>>>(arguments)
#endif

namespace torch_ops::cuda {

// Enough blocks to keep the largest GPUs busy for several waves.
inline constexpr int64_t kBlocksToFill = 2048;

// Every kernel takes one of these, as a __grid_constant__ so that indexing it copies nothing.
template <class Arguments>
struct Launch : Arguments {
  int64_t first_block;

  // Counts across the launches that a very large grid is cut into.
  __device__ int64_t block() const { return first_block + blockIdx.x; }
};

template <class Arguments>
void launch(const CudaContext& context, void (*kernel)(Launch<Arguments>), int64_t blocks,
            int threads, const Arguments& arguments) {
  constexpr int64_t kMaxGrid = 0x7fffffff;
  for (int64_t first = 0; first < blocks; first += kMaxGrid) {
    const Launch<Arguments> launch{arguments, first};
    const auto grid = static_cast<unsigned>(smaller(blocks - first, kMaxGrid));
    const auto stream = static_cast<cudaStream_t>(context.stream);
    TORCH_OPS_LAUNCH(kernel, grid, threads, stream, launch);
    if (const cudaError_t error = cudaGetLastError()) {
      context.check.fail<std::runtime_error>("CUDA error: ", cudaGetErrorString(error));
    }
  }
}

}  // namespace torch_ops::cuda
