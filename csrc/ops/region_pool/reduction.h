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

// One bin's taps along one axis, in a table.
template <class Real>
struct Taps {
  const Tap<Real>* taps;
  int count;
  bool includes_zero;

  template <class Visit>
  TORCH_OPS_INLINE bool for_each(Visit visit) const {
    for (int i = 0; i < count; ++i) visit(taps[i]);
    return includes_zero;
  }

  template <class Visit>
  TORCH_OPS_INLINE bool for_each_pair(Visit visit) const {
    for (int i = 0; i < count; i += 2) visit(taps[i], taps[i + 1]);
    return includes_zero;
  }
};

// A whole bin at once, along y and then along x. read(y, x) gives a pixel as a V.
template <Reduction kReduction, class V, class Real, template <class> class Source, class Read>
TORCH_OPS_INLINE V reduce_bin(const Source<Real>& y_taps, const Source<Real>& x_taps, Read read) {
  const auto add = [](V total, Tap<Real> tap, V value) {
    return fold<kReduction>(total, broadcast<V>(tap.weight), value);
  };
  const V empty = broadcast<V>(initial_value<kReduction, Real>(false));
  V total = empty;
  bool inner_zero = false, outer_zero;
  if constexpr (kReduction == Reduction::kPairMax) {
    outer_zero = y_taps.for_each_pair([&](Tap<Real> top, Tap<Real> bottom) {
      const auto column = [&](Tap<Real> x) {
        return add(broadcast<V>(top.weight) * read(top.pixel, x.pixel), bottom,
                   read(bottom.pixel, x.pixel));
      };
      inner_zero = x_taps.for_each_pair([&](Tap<Real> left, Tap<Real> right) {
        total = maximum(add(broadcast<V>(left.weight) * column(left), right, column(right)), total);
      });
    });
  } else {
    outer_zero = x_taps.for_each([&](Tap<Real> x) {
      V column = empty;
      inner_zero =
          y_taps.for_each([&](Tap<Real> y) { column = add(column, y, read(y.pixel, x.pixel)); });
      total = add(total, x, column);
    });
  }
  const bool floored = kReduction != Reduction::kSum && (inner_zero || outer_zero);
  return floored ? maximum(total, broadcast<V>(Real{0})) : total;
}
