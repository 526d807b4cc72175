// The loops of output.cpp. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

template <class Real>
void scale_values(Real* values, int64_t count, int64_t stride, Real gain, Real bias) {
  int64_t i = 0;
  for (; stride == 1 && i + kLanes<Real> <= count; i += kLanes<Real>)
    store(values + i, load<Vec<Real>>(values + i) * gain + bias);
  for (; i < count; ++i) values[i * stride] = values[i * stride] * gain + bias;
}

template <class Real, class Out>
void fill_matrix(const Matrix& target, Real value) {
  const Out converted = from_real<Out>(value);
  for (int64_t row = 0; row < target.rows; ++row)
    std::fill_n(static_cast<Out*>(target.data) + row * target.stride, target.columns, converted);
}

inline void finish_output() { finish_streaming(); }

TORCH_OPS_INLINE void stream_words(const void* source, void* target, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
    store_streaming(static_cast<char*>(target) + at,
                    load<uint32_t>(static_cast<const char*>(source) + at));
  }
}

// Joins rows into one run of the output, with aligned stores.
template <class Real, class Out>
TORCH_OPS_INLINE void copy_run(const Real* source, int64_t stride, int64_t rows, int64_t columns,
                               Out* target, bool may_stream) {
  using V = Vec<Real>;
  constexpr int64_t kStep = kLanes<Real>;
  constexpr int64_t kShortestStream = 512 / sizeof(Out);  // partly written lines stream slowly
  const int64_t size = rows * columns, last = size - kStep;
  if (size < kStep) {
    for (int64_t i = 0; i < size; ++i) target[i] = from_real<Out>(source[i]);
    return;
  }
  const bool streaming = std::is_same_v<Out, Real> && may_stream && size >= kShortestStream;
  int64_t at = -reinterpret_cast<uintptr_t>(target) / sizeof(Out) % kStep;
  // An ordinary store into a line that is being streamed costs more than the whole run.
  if (streaming) {
    stream_words(source, target, at * sizeof(Real));
  } else if (at > 0) {
    store_real(target, load<V>(source));
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Real* from = source + row * (stride - columns);
    const int64_t end = smaller((row + 1) * columns, last + 1);
    if (streaming) {
      for (; at < end; at += kStep) store_streaming(target + at, load<Words>(from + at));
    } else {
      for (; at < end; at += kStep) store_real(target + at, load<V>(from + at));
    }
  }
  source += (rows - 1) * (stride - columns);
  if (streaming) return stream_words(source + at, target + at, (size - at) * sizeof(Real));
  if (at < size) store_real(target + last, load<V>(source + last));
}

template <class Real, class Out>
[[gnu::noinline]] void copy_rows(Real* source, int64_t stride, const Matrix& target,
                                 bool streaming) {
  constexpr int64_t kStep = kLanes<Real>;
  int64_t runs = target.rows, rows = 1, columns = target.columns;
  if (target.stride == columns && stride == columns) {
    columns *= std::exchange(runs, 1);
  } else if (target.stride == columns && columns >= kStep && stride >= columns + kStep) {
    std::swap(runs, rows);
    // With each row's start repeated after the row before, any vector is one load.
    for (Real* row = source; row < source + (rows - 1) * stride; row += stride)
      store(row + columns, load<Vec<Real>>(row + stride));
  }
  for (int64_t run = 0; run < runs; ++run) {
    copy_run(source + run * stride, stride, rows, columns,
             static_cast<Out*>(target.data) + run * target.stride, streaming);
  }
}

// Streaming needs aligned stores. So this transposes into padded rows, and lets the copy close the
// gaps.
template <class Real, class Out>
void copy_transposed(const Real* tile, int64_t stride, Matrix target, bool streaming,
                     Scratch& spare) {
  constexpr int64_t kStep = kLanes<Real>;
  // Stores of 64 bytes would nearly all straddle cache lines, which costs more than the copy.
  if constexpr (std::is_same_v<Real, Out> && kVectorBytes < kCacheLine) {
    if (!streaming) {
      return transpose(tile, stride, target.columns, target.rows, static_cast<Real*>(target.data),
                       target.stride);
    }
  }
  const int64_t rows_at_once = target.columns < 16 ? 256 : 16;
  const int64_t columns = target.columns < kStep ? target.columns : round_up(target.columns, kStep);
  const int64_t padded = columns == target.columns ? columns : columns + kStep;
  Real* const rows = spare.reserve<Real>(rows_at_once * padded);
  for_each_part(Range<int64_t>{0, target.rows}, rows_at_once, [&](Range<int64_t> part) {
    transpose(tile + part.begin, stride, columns, part.size(), rows, padded);
    Out* const first = static_cast<Out*>(target.data) + part.begin * target.stride;
    copy_rows<Real, Out>(rows, padded, {first, part.size(), target.columns, target.stride},
                         streaming);
  });
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
