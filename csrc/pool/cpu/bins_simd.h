// Reduces whole bins in registers, with vectors along interleaved channels.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// [bin][channel]. A streamed one is aligned to vectors, and a whole number of them wide.
template <class Real>
struct BinTarget {
  Real* data;
  int64_t channels, stride;
  bool is_streamed;
};

// A row of bins with any number of taps along y.
template <Reduction kReduction, class T>
struct AnyRows {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  static constexpr int kMostVectors = 4;
  Taps<Real> y_taps;
  int64_t row_stride;
  int32_t row_mask;

  // Folds the column at `source` into `totals`, or for kPairMax the two columns of a sample.
  template <int kVectors>
  TORCH_OPS_INLINE void add(const T* source, int64_t column_stride, const Tap<Real>* x, V* totals) {
    const auto at = [&](const Tap<Real>* y, const Tap<Real>* column, int v) {
      return load_real<V>(source + column->pixel * column_stride +
                          (y->pixel & row_mask) * row_stride + v * kLanes<Real>);
    };
    const Tap<Real>*y = y_taps.taps, *const end = y + y_taps.count;
    if constexpr (kReduction == Reduction::kPairMax) {
      for (; y < end; y += 2) {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const V left = blend_pair(y[0].weight, at(y, x, v), y[1].weight, at(y + 1, x, v));
          const V right =
              blend_pair(y[0].weight, at(y, x + 1, v), y[1].weight, at(y + 1, x + 1, v));
          totals[v] = maximum(blend_pair(x[0].weight, left, x[1].weight, right), totals[v]);
        }
      }
    } else if (y < end) {
      V columns[kVectors];
      TORCH_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        columns[v] = at(y, x, v);
        if constexpr (kReduction != Reduction::kMax) columns[v] *= broadcast<V>(y->weight);
      }
      for (++y; y < end; ++y) {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v)
          columns[v] = fold<kReduction>(columns[v], broadcast<V>(y->weight), at(y, x, v));
      }
      TORCH_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v)
        totals[v] = fold<kReduction>(totals[v], broadcast<V>(x->weight), columns[v]);
    }
  }
};

// A row of bins with a few taps along y, whose offsets and weights stay in registers.
template <Reduction kReduction, class T, int kCount>
struct FewRows {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  static constexpr int kMostVectors = 8;
  int64_t offsets[kCount];
  V weights[kCount];

  TORCH_OPS_INLINE FewRows(const Pixels& pixels, const Tap<Real>* taps) {
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      offsets[i] = pixels.row_offset(taps[i].pixel);
      weights[i] = broadcast<V>(taps[i].weight);
    }
  }

  template <int kVectors>
  TORCH_OPS_INLINE void add(const T* source, int64_t column_stride, const Tap<Real>* x, V* totals) {
    source += x->pixel * column_stride;
    const V weight = broadcast<V>(x->weight);
    TORCH_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v, source += kLanes<Real>) {
      V column = load_real<V>(source + offsets[0]);
      if constexpr (kReduction != Reduction::kMax) column *= weights[0];
      TORCH_OPS_UNROLL
      for (int i = 1; i < kCount; ++i)
        column = fold<kReduction>(column, weights[i], load_real<V>(source + offsets[i]));
      totals[v] = fold<kReduction>(totals[v], weight, column);
    }
  }
};

template <Reduction kReduction, class T, class Rows>
TORCH_OPS_INLINE void pool_row_of_bins(Rows rows, bool row_includes_zero, const Pixels& pixels,
                                       const BinGrid<RealFor<T>>& grid,
                                       BinTarget<RealFor<T>> target) {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  constexpr int64_t kWidth = kLanes<Real>;
  const T* const source = static_cast<const T*>(pixels.data);
  const int64_t column_stride = pixels.column_stride, channels = target.channels;
  const Tap<Real>* const taps = grid.taps;
  for (auto bin = grid.columns, end = bin + grid.width; bin < end; ++bin) {
    const Tap<Real>*const first = taps + bin->first, *const last = first + bin->count;
    const Real initial = initial_value<kReduction, Real>(row_includes_zero || bin->includes_zero);
    const auto pool = [&](auto vectors, int64_t channel) {
      constexpr int kVectors = decltype(vectors)::value;
      V totals[kVectors];
      TORCH_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) totals[v] = broadcast<V>(initial);
      TORCH_OPS_NO_UNROLL
      for (auto x = first; x < last; x += kReduction == Reduction::kPairMax ? 2 : 1)
        rows.template add<kVectors>(source + channel, column_stride, x, totals);
      Real* const to = target.data + channel;
      if (target.is_streamed) {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v) store_streaming(to + v * kWidth, (Words)totals[v]);
      } else {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v) store(to + v * kWidth, totals[v]);
      }
    };
    int64_t channel = 0;
    const auto pool_all = [&](auto vectors) {
      for (; channel + vectors * kWidth <= channels; channel += vectors * kWidth)
        pool(vectors, channel);
    };
    if constexpr (Rows::kMostVectors >= 8) pool_all(std::integral_constant<int, 8>{});
    pool_all(std::integral_constant<int, 4>{});
    for (; channel < channels; channel += kWidth)
      pool(std::integral_constant<int, 1>{}, smaller(channel, channels - kWidth));
    target.data += target.stride;
  }
}

// The last vector of a bin ends with its last channel, even if it then starts before the first.
template <Reduction kReduction, class T>
[[gnu::flatten]] void pool_bins(const Pixels& pixels, const BinGrid<RealFor<T>>& grid,
                                BinTarget<RealFor<T>> target) {
  for (int row = 0; row < grid.height; ++row, target.data += grid.width * target.stride) {
    const auto y_taps = taps_of(grid, grid.rows[row]);
    const auto pool = [&](auto rows) {
      pool_row_of_bins<kReduction, T>(rows, y_taps.includes_zero, pixels, grid, target);
    };
    if constexpr (kReduction == Reduction::kSum || kReduction == Reduction::kMax) {
      switch (y_taps.count) {
        case 1:
          pool(FewRows<kReduction, T, 1>(pixels, y_taps.taps));
          continue;
        case 2:
          pool(FewRows<kReduction, T, 2>(pixels, y_taps.taps));
          continue;
        case 3:
          pool(FewRows<kReduction, T, 3>(pixels, y_taps.taps));
          continue;
        case 4:
          pool(FewRows<kReduction, T, 4>(pixels, y_taps.taps));
          continue;
      }
    }
    pool(AnyRows<kReduction, T>{y_taps, pixels.row_stride, pixels.row_mask});
  }
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
