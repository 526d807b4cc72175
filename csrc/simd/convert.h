// Between stored elements and the type they are computed in. Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

// V is RealFor<T> or a vector of it.
template <class V, class T>
TORCH_OPS_INLINE V load_real(const T* source) {
  if constexpr (std::is_floating_point_v<T>) {
    return load<V>(source);
  } else if constexpr (std::is_same_v<T, Half>) {
    if constexpr (std::is_floating_point_v<V>) {
      return load_half(source);
    } else {
      return load_halves(source);
    }
  } else if constexpr (std::is_floating_point_v<V>) {
    return to_real(*source);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return (V)(load_widened(&source->bits) << 16);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return (V)((Words)((Vec<int32_t>)load_widened(&source->bits) > 0) & (Words)broadcast<V>(1.0f));
  } else {
    return __builtin_convertvector((Vec<int32_t>)load_widened(source), V);
  }
}

template <class T>
TORCH_OPS_INLINE void store_floats(T* target, Vec<float> value) {
  if constexpr (std::is_same_v<T, Half>) {
    store_halves(target, value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const Words bits = (Words)value;
    const Words rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    store_narrowed(&target->bits, rounded | ((Words)(value != value) & 0x7fc0));
  } else {
    const Vec<float> positive = value > 0 ? value : 0;
    store_narrowed(target, (Words) __builtin_convertvector((positive < 255 ? positive : 255) + 0.5f,
                                                           Vec<int32_t>));
  }
}

// Rounds to nearest: ties to even for floating types, and as to_pixel does for uint8.
template <class T, class Real>
TORCH_OPS_INLINE T from_real(Real value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return to_pixel(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(value);
  } else {
    T converted[kLanes<float>];
    store_floats(converted, broadcast<Vec<float>>(static_cast<float>(value)));
    return converted[0];
  }
}

// The same for a vector.
template <class T, class V>
TORCH_OPS_INLINE void store_real(T* target, V value) {
  constexpr int kCount = sizeof value / sizeof value[0];
  if constexpr (std::is_floating_point_v<T>) {
    typedef T Converted __attribute__((vector_size(kCount * sizeof(T))));
    const Converted converted = __builtin_convertvector(value, Converted);
    __builtin_memcpy(target, &converted, sizeof converted);
  } else if constexpr (sizeof value[0] == sizeof(float)) {
    store_floats(target, value);
  } else {
    for (int i = 0; i < kCount; ++i) target[i] = from_real<T>(value[i]);
  }
}

template <class From, class To>
TORCH_OPS_INLINE void convert(const From* source, To* target, int64_t count) {
  using V = Vec<RealFor<From>>;
  constexpr int kStep = kLanes<RealFor<From>>;
  if (count < kStep) {
    for (int i = 0; i < count; ++i) target[i] = from_real<To>(load_real<RealFor<From>>(source + i));
    return;
  }
  const int64_t last = count - kStep;
  for (int64_t i = 0; i < last; i += kStep) store_real(target + i, load_real<V>(source + i));
  store_real(target + last, load_real<V>(source + last));
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
