// The one place where kernels are launched.
#pragma once

#include <cuda_runtime_api.h>

#include "core/contexts.h"
#include "core/portable.h"

// The tests define these to run kernels on the CPU.
#ifndef TORCH_OPS_LAUNCH
#define TORCH_OPS_LAUNCH(kernel, grid, threads, shared_bytes, stream, arguments) \
  kernel<<<grid, threads, shared_bytes, stream>>>(arguments)
#define TORCH_OPS_DYNAMIC_SHARED(name) extern __shared__ __align__(16) char name[]
#endif

namespace torch_ops::cuda {

inline constexpr int kWarp = 32;

// Enough blocks to keep the largest GPUs busy for several waves.
inline constexpr int64_t kBlocksToFill = 2048;

// About as many large blocks as run at once. Prime, so that regular work spreads over them all.
inline constexpr int64_t kOneWave = 251;

// For __launch_bounds__, which must not ask for more threads than a multiprocessor holds.
constexpr int blocks_that_fit(int threads, int wanted) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  return smaller(wanted, 2048 / threads);
#elif __CUDA_ARCH__ > 800
  return smaller(wanted, 1536 / threads);
#else
  return smaller(wanted, 1024 / threads);
#endif
}

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;  // of TORCH_OPS_DYNAMIC_SHARED; with the static arrays, 48 KiB at most
};

// Every kernel takes one of these, as a __grid_constant__ so that indexing it copies nothing.
template <class Arguments>
struct Launch : Arguments {
  int64_t first_block;

  // Counts across the launches that a very large grid is cut into.
  __device__ int64_t block() const { return first_block + blockIdx.x; }
};

inline void check_status(const CudaContext& context, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next kernel, whoever launches it, would report this error again
  context.check.fail<std::runtime_error>("CUDA error: ", cudaGetErrorString(status));
}

template <class Arguments>
void launch(const CudaContext& context, void (*kernel)(Launch<Arguments>), Grid grid,
            const Arguments& arguments) {
  static_assert(sizeof(Launch<Arguments>) <= 4096, "kernel arguments are limited to 4 KiB");
  constexpr int64_t kMaxBlocks = 0x7fffffff;
  for (int64_t first = 0; first < grid.blocks; first += kMaxBlocks) {
    const Launch<Arguments> launch{arguments, first};
    const auto blocks = static_cast<unsigned>(smaller(grid.blocks - first, kMaxBlocks));
    const auto stream = static_cast<cudaStream_t>(context.stream);
    TORCH_OPS_LAUNCH(kernel, blocks, grid.threads, grid.shared_bytes, stream, launch);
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
  launch(context, index_kernel<Body>, {ceil_div<int64_t>(count, kIndexThreads), kIndexThreads},
         IndexLoop<Body>{body, count});
}

// Calls visit(Index{}) with 32 bits for indices below `limit` if those leave room to step past it.
template <class Visit>
void with_index_type(int64_t limit, Visit visit) {
  if (limit < int64_t{1} << 30) return visit(int32_t{});
  visit(int64_t{});
}

// Calls visit(Offset{}) with an unsigned type that holds this many bytes.
template <class Visit>
void with_offset_type(double bytes, Visit visit) {
  if (bytes <= UINT32_MAX) return visit(uint32_t{});
  visit(uint64_t{});
}

inline void fill_bytes(const CudaContext& context, void* target, int value, size_t bytes) {
  check_status(context,
               cudaMemsetAsync(target, value, bytes, static_cast<cudaStream_t>(context.stream)));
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
