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
void launch(unsigned blocks, int threads, const std::function<void()>& kernel);

uint3 thread_index();
uint3 block_index();
void barrier(int line);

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
#define __syncthreads() cuda_on_cpu::barrier(__LINE__)
#define TORCH_OPS_LAUNCH(kernel, grid, threads, stream, arguments) \
  ((void)stream, cuda_on_cpu::launch(grid, threads, [&] { kernel(arguments); }))

inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }

template <class T>
T atomicOr(T* target, T value) {
  return __atomic_fetch_or(target, value, __ATOMIC_RELAXED);
}

// Fibers switch only at barriers, so nothing comes between the load and the store.
template <class T>
T atomicMax(T* target, T value) {
  const T old = __atomic_load_n(target, __ATOMIC_RELAXED);
  if (value > old) __atomic_store_n(target, value, __ATOMIC_RELAXED);
  return old;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = cuda_on_cpu::exchange_in_warp(mask, vote);
  unsigned result = 0;
  for (int lane = 0; lane < 32; ++lane) result |= static_cast<unsigned>(votes[lane]) << lane;
  return result;
}
