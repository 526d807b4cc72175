// Matrix transposition. Compiled once per instruction set.
//
// Shuffles that cross 16-byte pieces are slow, so the loads or the stores move whole pieces and
// the shuffles stay inside them.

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

// The last block on each axis overlaps its neighbour, so nothing outside the matrices is touched.
template <bool kTall, class T>
TORCH_OPS_INLINE void transpose_blocks(const T* source, int64_t source_stride, int64_t rows,
                                       int64_t columns, T* target, int64_t target_stride) {
  constexpr int kRows = kTall ? kLanes<T> : kPieceLanes<T>;
  constexpr int kColumns = kTall ? kPieceLanes<T> : kLanes<T>;
  for (int64_t next_column = 0; next_column < columns; next_column += kColumns) {
    const int64_t column = smaller(next_column, columns - kColumns);
    const T* from = source + column;
    T* to = target + column * target_stride;
    const int64_t last = rows - kRows;
    for (int64_t row = 0; row < last; row += kRows) {
      transpose_block<kTall>(from + row * source_stride, source_stride, to + row, target_stride);
    }
    transpose_block<kTall>(from + last * source_stride, source_stride, to + last, target_stride);
  }
}

// target[column][row] = source[row][column]
template <class T>
[[gnu::noinline]] void transpose(const T* source, int64_t source_stride, int64_t rows,
                                 int64_t columns, T* target, int64_t target_stride) {
  if (rows >= kLanes<T> && columns >= kPieceLanes<T>) {
    transpose_blocks<true>(source, source_stride, rows, columns, target, target_stride);
  } else if (rows >= kPieceLanes<T> && columns >= kLanes<T>) {
    transpose_blocks<false>(source, source_stride, rows, columns, target, target_stride);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        target[column * target_stride + row] = source[row * source_stride + column];
      }
    }
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
