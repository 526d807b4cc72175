// The inner loop of the routes by lines: reduce one bin's taps along one axis, at many positions.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// A grid of positions to reduce at. The source of (outer, inner, tap) is
//   source[outer_indices[outer] * outer_stride + inner * inner_stride + pixel * tap_stride]
struct Sweep {
  const void* source;
  const int32_t* outer_indices;
  int64_t outer_count, outer_stride, inner_count, inner_stride, tap_stride;
  int64_t target_outer_stride, target_inner_stride;
};

// A few taps, with offsets and weights held in registers.
template <Reduction kReduction, class V, int kCount, class T>
struct FewTaps {
  static constexpr bool kLong = false;
  int64_t offsets[kCount];
  V weights[kCount];

  TORCH_OPS_INLINE FewTaps(const Tap<RealFor<T>>* taps, int64_t tap_stride) {
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      offsets[i] = taps[i].pixel * tap_stride;
      weights[i] = broadcast<V>(taps[i].weight);
    }
  }

  template <int kVectors, class Source>
  TORCH_OPS_INLINE void reduce(Source source, RealFor<T>* target, int64_t target_stride) const {
    TORCH_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v, target += target_stride) {
      const T* const from = source(v);
      V total = load_real<V>(from + offsets[0]);
      if constexpr (kReduction == Reduction::kSum) total = multiply_add(weights[0], total, V{});
      TORCH_OPS_UNROLL
      for (int i = 1; i < kCount; ++i) {
        total = fold<kReduction>(total, weights[i], load_real<V>(from + offsets[i]));
      }
      store(target, total);
    }
  }
};

// Any number of taps. kPairMax also folds in what the target already holds.
template <Reduction kReduction, class V, class T>
struct ManyTaps {
  static constexpr bool kLong = true;
  using Real = RealFor<T>;
  Taps<Real> bin;
  int64_t tap_stride;

  template <int kVectors, class Source>
  TORCH_OPS_INLINE void reduce(Source source, Real* target, int64_t target_stride) const {
    constexpr bool kPairs = kReduction == Reduction::kPairMax;
    V totals[kVectors];
    TORCH_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      totals[v] = broadcast<V>(initial_value<kReduction, Real>(bin.includes_zero));
      if constexpr (kPairs) totals[v] = maximum(load<V>(target + v * target_stride), totals[v]);
    }
    for (const Tap<Real>* tap = bin.taps; tap < bin.taps + bin.count; tap += kPairs ? 2 : 1) {
      TORCH_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto value = [&](int i) {
          return load_real<V>(source(v) + tap[i].pixel * tap_stride);
        };
        const V weight = broadcast<V>(tap->weight);
        if constexpr (kPairs) {
          const V sample =
              fold<kReduction>(weight * value(0), broadcast<V>(tap[1].weight), value(1));
          totals[v] = maximum(sample, totals[v]);
        } else {
          totals[v] = fold<kReduction>(totals[v], weight, value(0));
        }
      }
    }
    TORCH_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) store(target + v * target_stride, totals[v]);
  }
};

// Takes four positions at a time, whose sums are independent and share the cost of reading a tap.
template <bool kDense, class T, class Reducer>
TORCH_OPS_INLINE void sweep_with(const Sweep sweep, const Reducer reducer, RealFor<T>* target,
                                 Prefetcher& shared_prefetcher) {
  constexpr int kUnroll = 4, kWidth = kLanes<RealFor<T>>;
  const int64_t from_step = kDense ? kWidth : sweep.inner_stride;
  const int64_t to_step = kDense ? kWidth : sweep.target_inner_stride;
  const T* const source = static_cast<const T*>(sweep.source);
  const auto offset = [&](int64_t outer) {
    return sweep.outer_indices[outer] * sweep.outer_stride;
  };
  Prefetcher prefetcher = shared_prefetcher;  // a copy stays in registers
  const auto reduce_four = [&](auto from, RealFor<T>* to, int64_t stride) {
    reducer.template reduce<kUnroll>(from, to, stride);
    for (int i = 0; i < ceil_div(kVectorBytes, 32); ++i) prefetcher.step();
  };

  const int64_t unrolled = sweep.inner_count / kUnroll * kUnroll;
  for (int64_t outer = 0; outer < (unrolled > 0 ? sweep.outer_count : 0); ++outer) {
    const T* from = source + offset(outer);
    RealFor<T>* to = target + outer * sweep.target_outer_stride;
    for (int64_t left = unrolled; left > 0; left -= kUnroll) {
      reduce_four([&](int v) { return from + v * from_step; }, to, to_step);
      from += kUnroll * from_step;
      to += kUnroll * to_step;
    }
  }
  for (int64_t inner = unrolled; inner < sweep.inner_count; ++inner) {
    const T* from = source + inner * from_step;
    RealFor<T>* to = target + inner * to_step;
    int64_t outer = 0;
    for (; Reducer::kLong && outer + kUnroll <= sweep.outer_count; outer += kUnroll) {
      const T* sources[kUnroll];
      TORCH_OPS_UNROLL
      for (int v = 0; v < kUnroll; ++v) sources[v] = from + offset(outer + v);
      reduce_four([&](int v) { return sources[v]; }, to + outer * sweep.target_outer_stride,
                  sweep.target_outer_stride);
    }
    for (; outer < sweep.outer_count; ++outer) {
      reducer.template reduce<1>([&](int) { return from + offset(outer); },
                                 to + outer * sweep.target_outer_stride, 0);
    }
  }
  shared_prefetcher = prefetcher;
}

// V is RealFor<T> or a vector of it. kDense promises that the inner axis steps from one vector to
// the next.
template <Reduction kReduction, class V, bool kDense, class T>
[[gnu::flatten]] void reduce_taps(const Sweep& sweep, Taps<RealFor<T>> bin, RealFor<T>* target,
                                  Prefetcher& prefetcher) {
  const auto run = [&](auto reducer) { sweep_with<kDense, T>(sweep, reducer, target, prefetcher); };
  if constexpr (kUnrollsTaps<kReduction, T>) {
    switch (bin.count) {
      case 1:
        return run(FewTaps<kReduction, V, 1, T>(bin.taps, sweep.tap_stride));
      case 2:
        return run(FewTaps<kReduction, V, 2, T>(bin.taps, sweep.tap_stride));
      case 3:
        return run(FewTaps<kReduction, V, 3, T>(bin.taps, sweep.tap_stride));
      case 4:
        return run(FewTaps<kReduction, V, 4, T>(bin.taps, sweep.tap_stride));
    }
  }
  run(ManyTaps<kReduction, V, T>{bin, sweep.tap_stride});
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
