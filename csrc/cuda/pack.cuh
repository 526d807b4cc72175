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

  // To the type that sums use.
  template <class Real>
  TORCH_OPS_INLINE operator Pack<Real, kCount>() const {
    static_assert(std::is_same_v<Real, RealFor<T>>);
    Pack<Real, kCount> result;
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) result.values[i] = to_real(values[i]);
    return result;
  }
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
  if (bytes == 8) return visit(uint2{});
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 1) return visit(uint8_t{});
  impossible();
}

template <int kBytes>
using WordOf = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// Has the compiler keep a pointer as it is. Otherwise it folds each later offset into the 64-bit
// arithmetic that gave the pointer, and repeats all of that for every access.
template <class T>
TORCH_OPS_INLINE T* computed(T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

TORCH_OPS_INLINE bool is_aligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

template <class T, class Bytes>
TORCH_OPS_INLINE const T* plus_bytes(const T* pointer, Bytes bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(pointer) + bytes);
}

// What should stay in L2. Results do not, so that they leave it to the inputs.
enum class Cache { kKeep, kEvictFirst };

// These access global memory. The compiler would split a plain access by element. What a kernel
// loads must not change while it runs.
template <int kCount, Cache kCache = Cache::kKeep, class T>
TORCH_OPS_INLINE Pack<T, kCount> load_pack(const T* source) {
#ifdef __CUDA_ARCH__
  const auto* const word = reinterpret_cast<const WordOf<sizeof(T) * kCount>*>(source);
  return bit_cast<Pack<T, kCount>>(kCache == Cache::kKeep ? __ldg(word) : __ldcs(word));
#else
  return *reinterpret_cast<const Pack<T, kCount>*>(source);
#endif
}

template <Cache kCache = Cache::kKeep, class T>
TORCH_OPS_INLINE T load_one(const T* source) {
  return load_pack<1, kCache>(source).values[0];
}

template <Cache kCache = Cache::kEvictFirst, class T, int kCount>
TORCH_OPS_INLINE void store_pack(T* target, Pack<T, kCount> pack) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof pack <= 16) {
    using Word = WordOf<sizeof pack>;
    if (kCache == Cache::kKeep)
      return __stwb(reinterpret_cast<Word*>(target), bit_cast<Word>(pack));
    __stcs(reinterpret_cast<Word*>(target), bit_cast<Word>(pack));
  } else
#endif
    *reinterpret_cast<Pack<T, kCount>*>(target) = pack;
}

template <class T>
TORCH_OPS_INLINE void store_one(T* target, T value) {
  store_pack(target, Pack<T, 1>{value});
}

// For a result that may start at any element.
template <class T, int kCount>
TORCH_OPS_INLINE void store_unaligned(T* target, Pack<T, kCount> pack) {
  if (is_aligned(target, alignof(Pack<T, kCount>))) return store_pack(target, pack);
  TORCH_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) store_one(target + i, pack.values[i]);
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
    auto first = a.values[i];
    const auto second = b.values[i];
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<typename P::Element, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
      return first;
    } else
#endif
      return first > second || first != first ? first : second;
  });
}

}  // namespace torch_ops::cuda
