// What code shared by the host compiler and nvcc needs.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>

#ifdef __CUDACC__
#define TORCH_OPS_INLINE __host__ __device__ __forceinline__
// Before a template that is given host callbacks on the host, and device ones on the device.
#define TORCH_OPS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define TORCH_OPS_INLINE inline __attribute__((always_inline))
#define TORCH_OPS_EITHER_SIDE
#endif

// UNROLL keeps an array in registers, and UNROLL_BY_8 lets a GPU's loads overlap. NO_UNROLL is for
// loops that usually run once or twice.
#if defined(__CUDACC__) || defined(__clang__)
#define TORCH_OPS_UNROLL _Pragma("unroll")
#define TORCH_OPS_UNROLL_BY_8 _Pragma("unroll 8")
#define TORCH_OPS_NO_UNROLL _Pragma("unroll 1")
#else
#define TORCH_OPS_UNROLL _Pragma("GCC unroll 16")
#define TORCH_OPS_UNROLL_BY_8
#define TORCH_OPS_NO_UNROLL _Pragma("GCC unroll 1")
#endif

namespace torch_ops {

// Ends a switch that has a case for every value that the argument checks let through.
[[noreturn]] TORCH_OPS_INLINE void impossible() {
#ifdef __CUDA_ARCH__
  __trap();
  __builtin_unreachable();
#else
  throw std::logic_error("cannot happen: a kernel of torch_ops got a case that it does not have");
#endif
}

// These take values, unlike std::min and std::max, so that device code can pass them constants.
template <class T>
TORCH_OPS_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TORCH_OPS_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TORCH_OPS_INLINE constexpr T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

template <class T>
TORCH_OPS_INLINE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
TORCH_OPS_INLINE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

// A half-open run of indices.
template <class Index>
struct Range {
  Index begin, end;
  TORCH_OPS_INLINE Index size() const { return end - begin; }
};

// The shortest range that holds both.
template <class Index>
TORCH_OPS_INLINE Range<Index> hull(Range<Index> a, Range<Index> b) {
  return {smaller(a.begin, b.begin), larger(a.end, b.end)};
}

// Calls visit with consecutive parts of `range`, each at most `step` long.
template <class Index, class Visit>
TORCH_OPS_INLINE void for_each_part(Range<Index> range, Index step, Visit visit) {
  for (Index begin = range.begin; begin < range.end; begin += step) {
    visit(Range<Index>{begin, smaller<Index>(begin + step, range.end)});
  }
}

}  // namespace torch_ops
