// A few consecutive elements that one thread loads, computes with and stores together.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

#include "core/dtype.h"

namespace torch_ops::cuda {

// Aligned to its size up to 16 bytes, so that copying one is a single wide access.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  using Element = T;
  static constexpr int kSize = kCount;
  T values[kCount];
};

template <class T>
inline constexpr int kPackSize = 16 / sizeof(T);

template <class P, class Element>
TORCH_OPS_INLINE P make_pack(Element element) {
  P pack;
  TORCH_OPS_UNROLL
  for (int i = 0; i < P::kSize; ++i) pack.values[i] = element(i);
  return pack;
}

// Calls visit(Word{}) with a type of 1, 2, 4, 8 or 16 bytes, for kernels that only copy.
template <class Visit>
void with_word_type(int64_t bytes, Visit visit) {
  if (bytes == 16) return visit(uint4{});
  if (bytes == 8) return visit(uint64_t{});
  if (bytes == 4) return visit(uint32_t{});
  bytes == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

// These access global memory. The compiler would split a plain access of 16 bytes by element.
template <int kCount, class T>
TORCH_OPS_INLINE Pack<T, kCount> load_pack(const T* source) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) * kCount == 16) {
    return bit_cast<Pack<T, kCount>>(__ldg(reinterpret_cast<const uint4*>(source)));
  } else
#endif
    return *reinterpret_cast<const Pack<T, kCount>*>(source);
}

template <class T, int kCount>
TORCH_OPS_INLINE void store_pack(T* target, Pack<T, kCount> pack) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof pack == 16) {
    __stwb(reinterpret_cast<uint4*>(target), bit_cast<uint4>(pack));
  } else
#endif
    *reinterpret_cast<Pack<T, kCount>*>(target) = pack;
}

// Rounds to nearest, ties to even for floating types, and as to_pixel does for uint8.
template <class T, class Real>
TORCH_OPS_INLINE T from_real(Real value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return to_pixel(value);
  } else if constexpr (std::is_same_v<T, Half>) {
    return {__half_raw(__float2half_rn(static_cast<float>(value))).x};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {__nv_bfloat16_raw(__float2bfloat16_rn(static_cast<float>(value))).x};
  } else {
    return static_cast<T>(value);
  }
}

template <class P>
TORCH_OPS_INLINE P broadcast(typename P::Element value) {
  return make_pack<P>([&](int) { return value; });
}

template <class T, int kCount>
TORCH_OPS_INLINE Pack<T, kCount> operator+(Pack<T, kCount> a, Pack<T, kCount> b) {
  return make_pack<Pack<T, kCount>>([&](int i) { return a.values[i] + b.values[i]; });
}

template <class T, int kCount>
TORCH_OPS_INLINE Pack<T, kCount> operator*(Pack<T, kCount> a, Pack<T, kCount> b) {
  return make_pack<Pack<T, kCount>>([&](int i) { return a.values[i] * b.values[i]; });
}

template <class P>
TORCH_OPS_INLINE P multiply_add(P a, P b, P c) {
  return make_pack<P>([&](int i) { return std::fma(a.values[i], b.values[i], c.values[i]); });
}

// NaN if either is.
template <class P>
TORCH_OPS_INLINE P maximum(P a, P b) {
  return make_pack<P>([&](int i) {
    return a.values[i] > b.values[i] || a.values[i] != a.values[i] ? a.values[i] : b.values[i];
  });
}

}  // namespace torch_ops::cuda
