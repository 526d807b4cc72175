// The vector type. Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

inline constexpr int kVectorBytes = TORCH_OPS_VECTOR_BYTES;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class T, int kCount = kLanes<T>>
using Vec = typename VectorOf<T, kCount>::Type;

// A register's worth of bits, whatever they mean.
using Words = Vec<uint32_t>;

template <class V>
TORCH_OPS_INLINE V load(const void* source) {
  V value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class V>
TORCH_OPS_INLINE void store(void* target, V value) {
  __builtin_memcpy(target, &value, sizeof value);
}

TORCH_OPS_INLINE void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// V is a vector or a scalar.
template <class V, class T>
TORCH_OPS_INLINE V broadcast(T value) {
  return value - V{};
}

// NaN if either is.
template <class V>
TORCH_OPS_INLINE V maximum(V a, V b) {
  const V largest = a > b ? a : b;                                    // b if either is NaN
  if constexpr (std::is_floating_point_v<V> || kVectorBytes == 64) {  // AVX-512 selects by mask
    return a != a ? a : largest;
  } else {
    return (V)((decltype(a != a))largest | (a != a));
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
