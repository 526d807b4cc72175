// Folding taps into a bin, for scalars and vectors. It has no include guard: each instruction set
// and CUDA include it in a namespace that defines broadcast, multiply_add and maximum.

// What a bin holds before its first tap.
template <Reduction kReduction, class Real>
TORCH_OPS_INLINE Real initial_value(bool includes_zero) {
  return kReduction == Reduction::kSum || includes_zero ? Real{0} : Real{-INFINITY};
}

// kPairMax sums within a pair; the caller takes the maximum over the pairs.
template <Reduction kReduction, class V>
TORCH_OPS_INLINE V fold(V total, V weight, V value) {
  if constexpr (kReduction == Reduction::kMax) {
    return maximum(value, total);
  } else if constexpr (kReduction == Reduction::kWeightedMax) {
    return maximum(weight * value, total);
  } else {
    return multiply_add(weight, value, total);
  }
}

// One bin's taps along one axis.
template <class Real>
struct Taps {
  const Tap<Real>* taps;
  int count;
  bool includes_zero;
};

// A whole bin at once, along y and then along x. read(y, x) gives a pixel as a V.
template <Reduction kReduction, class V, class Real, class Read>
TORCH_OPS_INLINE V reduce_bin(Taps<Real> y_taps, Taps<Real> x_taps, Read read) {
  const auto add = [](V total, Tap<Real> tap, V value) {
    return fold<kReduction>(total, broadcast<V>(tap.weight), value);
  };
  const V empty = broadcast<V>(initial_value<kReduction, Real>(false));
  V total = empty;
  const Tap<Real>* const y_end = y_taps.taps + y_taps.count;
  const Tap<Real>* const x_end = x_taps.taps + x_taps.count;
  if constexpr (kReduction == Reduction::kPairMax) {
    for (const Tap<Real>* y = y_taps.taps; y < y_end; y += 2) {
      const auto column = [&](int x) {
        return add(broadcast<V>(y[0].weight) * read(y[0].pixel, x), y[1], read(y[1].pixel, x));
      };
      TORCH_OPS_NO_UNROLL
      for (const Tap<Real>* x = x_taps.taps; x < x_end; x += 2) {
        const V left = broadcast<V>(x[0].weight) * column(x[0].pixel);
        total = maximum(add(left, x[1], column(x[1].pixel)), total);
      }
    }
  } else {
    TORCH_OPS_NO_UNROLL
    for (const Tap<Real>* x = x_taps.taps; x < x_end; ++x) {
      V column = empty;
      // Two reads at a time, so that one waits for memory while the other does.
      TORCH_OPS_NO_UNROLL
      for (const Tap<Real>* y = y_taps.taps; y < y_end; y += 2) {
        const bool two = y + 1 < y_end;
        const V first = read(y[0].pixel, x->pixel), second = read(y[two].pixel, x->pixel);
        column = add(column, y[0], first);
        if (two) column = add(column, y[1], second);
      }
      total = add(total, *x, column);
    }
  }
  const bool floored =
      kReduction != Reduction::kSum && (y_taps.includes_zero || x_taps.includes_zero);
  return floored ? maximum(total, broadcast<V>(Real{0})) : total;
}
