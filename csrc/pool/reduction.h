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

// One sample of kPairMax, along one axis.
template <class V, class Real>
TORCH_OPS_INLINE V blend_pair(Real first_weight, V first, Real second_weight, V second) {
  return multiply_add(broadcast<V>(second_weight), second, broadcast<V>(first_weight) * first);
}

// Folds up to kBatch taps along y into `column`. Their pixels are all read before the first is
// used, so that they wait for memory together.
template <Reduction kReduction, int kBatch, class V, class Real, class Read>
TORCH_OPS_INLINE V fold_batch(V column, const Tap<Real>* taps, int count, int x, Read read) {
  decltype(read(0, 0)) pixels[kBatch] = {};
  TORCH_OPS_UNROLL
  for (int i = 0; i < kBatch; ++i) {
    if (i == 0 || i < count) pixels[i] = read(taps[i].pixel, x);
  }
  TORCH_OPS_UNROLL
  for (int i = 0; i < kBatch; ++i) {
    if (i == 0 || i < count)
      column = fold<kReduction, V>(column, broadcast<V>(taps[i].weight), pixels[i]);
  }
  return column;
}

// A whole bin at once, along y and then along x. read(y, x) gives a pixel, as anything that
// converts to a V. `head` has the first kBatch taps along y: a caller may keep a copy of them in
// registers.
template <Reduction kReduction, class V, int kBatch, class Real, class Read>
TORCH_OPS_INLINE V reduce_bin(Taps<Real> y_taps, const Tap<Real>* head, Taps<Real> x_taps,
                              Read read) {
  const V empty = broadcast<V>(initial_value<kReduction, Real>(false));
  V total = empty;
  if constexpr (kReduction == Reduction::kPairMax) {
    for (int i = 0; i < y_taps.count; i += 2) {
      const Tap<Real> top = y_taps.taps[i], bottom = y_taps.taps[i + 1];
      const auto column = [&](int x) {
        return blend_pair<V>(top.weight, read(top.pixel, x), bottom.weight, read(bottom.pixel, x));
      };
      TORCH_OPS_NO_UNROLL
      for (int k = 0; k < x_taps.count; k += 2) {
        const Tap<Real> left = x_taps.taps[k], right = x_taps.taps[k + 1];
        total = maximum(
            blend_pair(left.weight, column(left.pixel), right.weight, column(right.pixel)), total);
      }
    }
  } else if (y_taps.count > 0) {
    const Tap<Real>* const x_end = x_taps.taps + x_taps.count;
    TORCH_OPS_NO_UNROLL
    for (const Tap<Real>* next = x_taps.taps; next != x_end; ++next) {
      const Tap<Real> x = *next;
      V column = fold_batch<kReduction, kBatch>(empty, head, y_taps.count, x.pixel, read);
      TORCH_OPS_NO_UNROLL
      for (int first = kBatch; first < y_taps.count; first += kBatch) {
        column = fold_batch<kReduction, kBatch>(column, y_taps.taps + first, y_taps.count - first,
                                                x.pixel, read);
      }
      total = fold<kReduction>(total, broadcast<V>(x.weight), column);
    }
  }
  const bool floored =
      kReduction != Reduction::kSum && (y_taps.includes_zero || x_taps.includes_zero);
  return floored ? maximum(total, broadcast<V>(Real{0})) : total;
}
