// Matrix transposition. Compiled once per instruction set.
//
// Shuffles that cross 16-byte pieces are slow, so as a rule the loads or the stores move whole
// pieces and the shuffles stay inside them.

namespace torch_ops::simd::TORCH_OPS_ISA {

template <class T>
inline constexpr int kPieceLanes = 16 / sizeof(T);

// Within each piece, alternates the elements of the low (or high) halves of a and b.
template <class T, bool kHigh, size_t... kLane>
TORCH_OPS_INLINE Vec<T> zip_pieces(Vec<T> a, Vec<T> b, std::index_sequence<kLane...>) {
  constexpr int n = kPieceLanes<T>;
  return __builtin_shufflevector(
      a, b, (kLane / n * n + kLane % n / 2 + kHigh * n / 2 + kLane % 2 * kLanes<T>)...);
}

// Transposes, piece by piece, the squares that these vectors form.
template <class T>
TORCH_OPS_INLINE void transpose_pieces(Vec<T>* rows) {
  constexpr int n = kPieceLanes<T>;
  constexpr auto lanes = std::make_index_sequence<kLanes<T>>{};
  TORCH_OPS_UNROLL
  for (int round = 1; round < n; round *= 2) {
    Vec<T> zipped[n];
    TORCH_OPS_UNROLL
    for (int i = 0; i < n / 2; ++i) {
      zipped[2 * i] = zip_pieces<T, false>(rows[i], rows[i + n / 2], lanes);
      zipped[2 * i + 1] = zip_pieces<T, true>(rows[i], rows[i + n / 2], lanes);
    }
    TORCH_OPS_UNROLL
    for (int i = 0; i < n; ++i) rows[i] = zipped[i];
  }
}

// kLanes rows by kPieceLanes columns if kTall, else the other way round.
template <bool kTall, class T>
TORCH_OPS_INLINE void transpose_block(const T* source, int64_t source_stride, T* target,
                                      int64_t target_stride) {
  constexpr int n = kPieceLanes<T>;
  Vec<T> rows[n];
  TORCH_OPS_UNROLL
  for (int i = 0; i < n; ++i) {
    const T* row = source + i * source_stride;
    rows[i] = kTall ? (Vec<T>)load_pieces(reinterpret_cast<const char*>(row), 16 * source_stride)
                    : load<Vec<T>>(row);
  }
  transpose_pieces<T>(rows);
  TORCH_OPS_UNROLL
  for (int i = 0; i < n; ++i) {
    T* row = target + i * target_stride;
    if constexpr (kTall) {
      store(row, rows[i]);
    } else {
      store_pieces(reinterpret_cast<char*>(row), 16 * target_stride, (Words)rows[i]);
    }
  }
}

// The even (or odd) pieces of a, then those of b.
template <class T, bool kOdd, size_t... kLane>
TORCH_OPS_INLINE Vec<T> unzip_pieces(Vec<T> a, Vec<T> b, std::index_sequence<kLane...>) {
  constexpr int n = kPieceLanes<T>;
  return __builtin_shufflevector(a, b, ((2 * (kLane / n) + kOdd) * n + kLane % n)...);
}

// kLanes by kLanes. It reads each row once, which matters if the rows miss the cache.
template <class T>
TORCH_OPS_INLINE void transpose_square(const T* source, int64_t source_stride, T* target,
                                       int64_t target_stride) {
  constexpr int n = kPieceLanes<T>, kCount = kLanes<T>;
  constexpr auto lanes = std::make_index_sequence<kCount>{};
  Vec<T> rows[kCount];
  TORCH_OPS_UNROLL
  for (int i = 0; i < kCount; ++i, source += source_stride) {
    rows[i] = load<Vec<T>>(source);
    if (i % n == n - 1) transpose_pieces<T>(rows + i - (n - 1));
  }
  TORCH_OPS_UNROLL
  for (int round = n; round < kCount; round *= 2) {
    Vec<T> unzipped[kCount];
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      const int from = i / n * 2 * n + i % n;
      unzipped[i] = unzip_pieces<T, false>(rows[from], rows[from + n], lanes);
      unzipped[i + kCount / 2] = unzip_pieces<T, true>(rows[from], rows[from + n], lanes);
    }
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) rows[i] = unzipped[i];
  }
  TORCH_OPS_UNROLL
  for (int i = 0; i < kCount; ++i, target += target_stride) store(target, rows[i]);
}

// The last block on each axis overlaps its neighbour, so nothing outside the matrices is touched.
template <int kRows, int kColumns, class T>
TORCH_OPS_INLINE void transpose_blocks(const T* source, int64_t source_stride, int64_t rows,
                                       int64_t columns, T* target, int64_t target_stride) {
  for (int64_t next_column = 0; next_column < columns; next_column += kColumns) {
    const int64_t column = smaller(next_column, columns - kColumns);
    for (int64_t next_row = 0; next_row < rows; next_row += kRows) {
      const int64_t row = smaller(next_row, rows - kRows);
      const T* const from = source + row * source_stride + column;
      T* const to = target + column * target_stride + row;
      if constexpr (kRows == kColumns) {
        transpose_square(from, source_stride, to, target_stride);
      } else {
        transpose_block<(kRows > kColumns)>(from, source_stride, to, target_stride);
      }
    }
  }
}

// target[column][row] = source[row][column]
template <class T>
[[gnu::noinline]] void transpose(const T* source, int64_t source_stride, int64_t rows,
                                 int64_t columns, T* target, int64_t target_stride) {
  if (rows >= kLanes<T> && columns >= kLanes<T>) {
    transpose_blocks<kLanes<T>, kLanes<T>>(source, source_stride, rows, columns, target,
                                           target_stride);
  } else if (rows >= kLanes<T> && columns >= kPieceLanes<T>) {
    transpose_blocks<kLanes<T>, kPieceLanes<T>>(source, source_stride, rows, columns, target,
                                                target_stride);
  } else if (rows >= kPieceLanes<T> && columns >= kLanes<T>) {
    transpose_blocks<kPieceLanes<T>, kLanes<T>>(source, source_stride, rows, columns, target,
                                                target_stride);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        target[column * target_stride + row] = source[row * source_stride + column];
      }
    }
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
