// Reduces whole bins in registers, with vectors along interleaved channels.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// How many of a bin are reduced at a time.
template <Reduction kReduction, class T>
inline constexpr int kMostVectors = kUnrollsTaps<kReduction, T> && kVectorBytes < 64 ? 8 : 4;

// [bin][channel]. A streamed one is aligned to vectors, and a whole number of them wide.
template <class Real>
struct BinTarget {
  Real* data;
  int64_t channels, stride;
  bool is_streamed;
  Prefetcher prefetcher;  // of the output
};

// A row of bins with any number of taps along y.
template <Reduction kReduction, class T>
struct AnyRows {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  Taps<Real> y_taps;
  int64_t row_stride;
  int32_t row_mask;

  // Folds the column at `source` into `totals`, or for kPairMax the two columns of a sample.
  template <int kVectors>
  TORCH_OPS_INLINE void add(const T* source, int64_t column_stride, const Tap<Real>* x,
                            V* totals) const {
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
  TORCH_OPS_INLINE void add(const T* source, int64_t column_stride, const Tap<Real>* x,
                            V* totals) const {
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

// Some channels of each bin in a row, kVectors at a time. A bin is finished before the next, so
// that memory is read in long runs.
template <Reduction kReduction, int kVectors, class T, class Rows>
TORCH_OPS_INLINE void pool_vectors(const Rows& rows, bool row_includes_zero, const Pixels& pixels,
                                   const BinGrid<RealFor<T>>& grid, Range<int64_t> channels,
                                   BinTarget<RealFor<T>>& target) {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  constexpr int kWidth = kLanes<Real>, kTapsAtOnce = kReduction == Reduction::kPairMax ? 2 : 1;
  const T* const source = static_cast<const T*>(pixels.data);
  const Tap<Real>* first = grid.taps + grid.columns->first;
  Real* to = target.data;
  for (auto bin = grid.columns, end = bin + grid.width; bin < end; ++bin, to += target.stride) {
    const Real initial = initial_value<kReduction, Real>(row_includes_zero || bin->includes_zero);
    const Tap<Real>* const last = first + bin->count;
    int64_t channel = channels.begin;
    do {
      V totals[kVectors];
      TORCH_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) totals[v] = broadcast<V>(initial);
      TORCH_OPS_NO_UNROLL
      for (const Tap<Real>* x = first; x < last; x += kTapsAtOnce)
        rows.template add<kVectors>(source + channel, pixels.column_stride, x, totals);
      if (target.is_streamed) {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v)
          store_streaming(to + channel + v * kWidth, (Words)totals[v]);
      } else {
        TORCH_OPS_UNROLL
        for (int v = 0; v < kVectors; ++v) store(to + channel + v * kWidth, totals[v]);
        target.prefetcher.template step<ceil_div<int>(sizeof totals, kCacheLine)>();
      }
      channel += kVectors * kWidth;
    } while (kVectors == kMostVectors<kReduction, T> && channel < channels.end);
    first = last;
  }
}

template <Reduction kReduction, class T, class Rows>
TORCH_OPS_INLINE void pool_row_of_bins(const Rows rows, bool row_includes_zero,
                                       const Pixels& pixels, const BinGrid<RealFor<T>>& grid,
                                       BinTarget<RealFor<T>>& target) {
  constexpr int64_t kWidth = kLanes<RealFor<T>>, kMost = kMostVectors<kReduction, T>;
  const auto pool = [&](auto vectors, Range<int64_t> channels) {
    pool_vectors<kReduction, vectors, T>(rows, row_includes_zero, pixels, grid, channels, target);
  };
  int64_t done = target.channels / (kMost * kWidth) * (kMost * kWidth);
  if (done > 0) pool(std::integral_constant<int, kMost>{}, {0, done});
  if constexpr (kUnrollsTaps<kReduction, T>) {
    if (const int64_t half = kMost / 2 * kWidth; done + half <= target.channels) {
      pool(std::integral_constant<int, kMost / 2>{}, {done, done + half});
      done += half;
    }
  }
  for (; done < target.channels; done += kWidth) {
    const int64_t first = smaller(done, target.channels - kWidth);
    pool(std::integral_constant<int, 1>{}, {first, first + kWidth});
  }
}

// The last vector of a bin ends with its last channel, even if it then starts before the first.
template <Reduction kReduction, class T>
[[gnu::flatten]] void pool_bins(const Pixels& all_pixels, const BinGrid<RealFor<T>>& all_bins,
                                BinTarget<RealFor<T>> target) {
  const Pixels pixels = all_pixels;
  const auto grid = all_bins;
  for (int row = 0; row < grid.height; ++row, target.data += grid.width * target.stride) {
    const auto y_taps = taps_of(grid, grid.rows[row]);
    const auto pool = [&](auto rows) {
      pool_row_of_bins<kReduction, T>(rows, y_taps.includes_zero, pixels, grid, target);
    };
    if constexpr (kUnrollsTaps<kReduction, T> && sizeof(T) > 1) {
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
