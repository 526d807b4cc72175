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

inline void check_status(const CudaContext& context, cudaError_t status) {
  if (status != cudaSuccess)
    context.check.fail<std::runtime_error>("CUDA error: ", cudaGetErrorString(status));
}

template <class Arguments>
void launch(const CudaContext& context, void (*kernel)(Launch<Arguments>), int64_t blocks,
            int threads, const Arguments& arguments) {
  static_assert(sizeof(Launch<Arguments>) <= 4096, "kernel arguments are limited to 4 KiB");
  constexpr int64_t kMaxGrid = 0x7fffffff;
  for (int64_t first = 0; first < blocks; first += kMaxGrid) {
    const Launch<Arguments> launch{arguments, first};
    const auto grid = static_cast<unsigned>(smaller(blocks - first, kMaxGrid));
    const auto stream = static_cast<cudaStream_t>(context.stream);
    TORCH_OPS_LAUNCH(kernel, grid, threads, stream, launch);
    check_status(context, cudaGetLastError());
  }
}

inline constexpr int kIndexThreads = 256;

template <class Body>
struct IndexLoop {
  Body body;
  int64_t count;
};

template <class Body>
__global__ void __launch_bounds__(kIndexThreads, 2)
    index_kernel(const __grid_constant__ Launch<IndexLoop<Body>> loop) {
  const int64_t index = loop.block() * kIndexThreads + threadIdx.x;
  if (index < loop.count) loop.body(index);
}

// Runs body(0) to body(count - 1), a thread each.
template <class Body>
void for_each_index(const CudaContext& context, int64_t count, const Body& body) {
  launch(context, index_kernel<Body>, ceil_div<int64_t>(count, kIndexThreads), kIndexThreads,
         IndexLoop<Body>{body, count});
}

// Waits for the stream, and reads one value from the device.
template <class T>
T wait_for(const CudaContext& context, const T* on_device) {
  const auto stream = static_cast<cudaStream_t>(context.stream);
  T value;
  check_status(context,
               cudaMemcpyAsync(&value, on_device, sizeof value, cudaMemcpyDeviceToHost, stream));
  check_status(context, cudaStreamSynchronize(stream));
  return value;
}

}  // namespace torch_ops::cuda
