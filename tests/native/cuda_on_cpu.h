// Lets the host compiler build CUDA kernel source, and runs it with one fiber per CUDA thread.
//
// Blocks run one after another. Within one, each warp runs as far ahead as it legally can, so a
// missing barrier gives the same wrong answer every time. Races between blocks go unseen.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>

namespace cuda_on_cpu {

// The order in which threads and blocks get their turn.
void set_reversed(bool reversed);

// An invalid configuration runs nothing and is reported by cudaGetLastError.
void launch(unsigned blocks, int threads, size_t shared_bytes, const std::function<void()>& kernel);

uint3 thread_index();
uint3 block_index();
uint3 block_size();
uint3 grid_size();
char* dynamic_shared();

// Returns whether any thread of the block voted.
bool barrier(int line, bool vote);

// Waits for the whole warp, and returns what each lane gave.
const uint64_t* exchange_in_warp(unsigned mask, uint64_t value);

}  // namespace cuda_on_cpu

#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
// ASan puts no guard zones around the statics of a template that has external linkage.
#define __global__ static
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx cuda_on_cpu::thread_index()
#define blockIdx cuda_on_cpu::block_index()
#define blockDim cuda_on_cpu::block_size()
#define gridDim cuda_on_cpu::grid_size()
#define __syncthreads() cuda_on_cpu::barrier(__LINE__, false)
#define __syncthreads_or(vote) cuda_on_cpu::barrier(__LINE__, vote)
#define TORCH_OPS_LAUNCH(kernel, grid, threads, shared_bytes, stream, arguments) \
  ((void)stream, cuda_on_cpu::launch(grid, threads, shared_bytes, [&] { kernel(arguments); }))
#define TORCH_OPS_DYNAMIC_SHARED(name) char* const name = cuda_on_cpu::dynamic_shared()

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <class T>
T atomicAdd(T* target, T value) {
  return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

// Fibers switch only at barriers, so nothing comes between the load and the store.
template <class T>
T atomicMax(T* target, T value) {
  const T old = __atomic_load_n(target, __ATOMIC_RELAXED);
  if (value > old) __atomic_store_n(target, value, __ATOMIC_RELAXED);
  return old;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, cuda_on_cpu::exchange_in_warp(mask, bits) + source, sizeof value);
  return value;
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = cuda_on_cpu::exchange_in_warp(mask, vote);
  unsigned result = 0;
  for (int lane = 0; lane < 32; ++lane) result |= static_cast<unsigned>(votes[lane]) << lane;
  return result;
}
