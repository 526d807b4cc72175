// Writes the result in order: zeros up to a row's window, then the window.
// Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "pool/resample/gather_simd.h"
#include "pool/resample/bytes_simd.h"
#include "pool/resample/lines_simd.h"
#include "pool/resample/bilinear_simd.h"
#include "pool/resample/nearest_simd.h"
// clang-format on

namespace torch_ops::masks::TORCH_OPS_ISA {

using namespace resample::TORCH_OPS_ISA;

template <class Real>
class Thresholded {
 public:
  explicit Thresholded(const Params& params) : params_(params) {}

  void begin(const resample::Image& mask, Range<int> columns) {
    columns_ = columns;
    resizer_.begin(mask, 1, {mask.height, params_.height, params_.rounding},
                   {mask.width, params_.width, params_.rounding}, columns);
  }

  TORCH_OPS_INLINE void write(int y, char* target) {
    const ResultRow<Real> row = resizer_.row(y);
    const auto threshold = static_cast<Real>(params_.threshold);
    const Range<int> columns = columns_;
    const auto write_vector = [&](int64_t x, int count) {
      const auto is_above = row.at(0, x) > threshold;
      if constexpr (std::is_same_v<Real, float>) {
        if (count == kWidth)
          return store_narrowed(reinterpret_cast<uint8_t*>(target + x), (Words)is_above & 1);
      }
      for (int i = 0; i < count; ++i) target[x + i] = is_above[i] & 1;
    };
    if (columns.size() < kWidth) return write_vector(columns.begin, columns.size());
    int64_t x = columns.begin;
    if constexpr (kShufflesBytes && std::is_same_v<Real, float>) {
      for (; x + kVectorBytes <= columns.end; x += kVectorBytes) {
        Words bytes{};
        TORCH_OPS_UNROLL
        for (int i = 0; i < kQuad; ++i)
          bytes |= (Words)(row.at(0, x + i * kWidth) > threshold) & 1 << 8 * i;
        store(target + x, by_byte(bytes, std::make_index_sequence<kWidth>{}));
      }
    }
    for (; x < columns.end; x += kWidth)
      write_vector(smaller<int64_t>(x, columns.end - kWidth), kWidth);
  }

 private:
  static constexpr int kWidth = kLanes<Real>;

  // The first bytes of all the words, then their second ones, and so on.
  template <size_t... kLane>
  static TORCH_OPS_INLINE Words by_byte(Words words, std::index_sequence<kLane...>) {
    constexpr int kPieces = kVectorBytes / 16;
    words = shuffle_bytes(words, Words{(0x0c080400 + kLane % kQuad * 0x01010101)...});
    return __builtin_shufflevector(words, words, (kLane % kPieces * kQuad + kLane / kPieces)...);
  }

  const Params& params_;
  Range<int> columns_{};
  Bilinear<Real, 1> resizer_;
};

// Rows count through all the masks' results.
template <class Resizer>
void write_rows_with(Resizer resizer, int64_t pixel_bytes, const Params& params,
                     Range<int64_t> rows) {
  const int64_t row_bytes = params.width * pixel_bytes;
  char* const output = static_cast<char*>(params.output);
  char* written = output + rows.begin * row_bytes;
  const auto clear_up_to = [&](char* end) {
    if (end != written) __builtin_memset(written, 0, end - written);
  };
  for_each_image(rows, params.height, [&](int64_t index, Range<int> part) {
    const Window window = params.window(index);
    const int first = larger(part.begin, window.rows.begin),
              end = smaller(part.end, window.rows.end);
    if (first >= end) return;
    resample::Image mask = params.masks;
    mask.data =
        static_cast<const char*>(mask.data) + index * mask.channel_stride * params.element_bytes;
    resizer.begin(mask, window.columns);
    for (int y = first; y < end; ++y) {
      char* const row = output + (index * params.height + y) * row_bytes;
      clear_up_to(row + window.columns.begin * pixel_bytes);
      resizer.write(y, row);
      written = row + window.columns.end * pixel_bytes;
    }
  });
  clear_up_to(output + rows.end * row_bytes);
}

inline void write_rows(const Params& params, Range<int64_t> rows) {
  if (params.is_nearest) {
    return write_rows_with(Nearest(params.masks, params.element_bytes, params.height, params.width),
                           params.element_bytes, params, rows);
  }
  with_real_type(params.masks.dtype == DType::kFloat64, [&](auto real) {
    write_rows_with(Thresholded<decltype(real)>(params), 1, params, rows);
  });
}

}  // namespace torch_ops::masks::TORCH_OPS_ISA
