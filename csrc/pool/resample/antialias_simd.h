// Shrinking under the triangle filter, a band of rows at a time. They are summed along y and
// transposed, so that a vector holds one pixel of every row, and the sums along x need no shuffles.
// Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

// For each pixel of the result, the source's pixels that have a weight, and those weights.
template <class Real>
class TriangleTable {
 public:
  struct Taps {
    int first, count;
    const Real* weights;
  };

  void compute(const AxisFilter<Real>& axis) {
    if (axis == axis_) return;
    axis_ = axis;
    entries_.resize(axis.target());
    weights_.clear();
    for (int pixel = 0; pixel < axis.target(); ++pixel) {
      Entry entry{0, 0, static_cast<int>(weights_.size())};
      const Real share = axis.for_each_tap(pixel, [&](int source, Real weight) {
        if (entry.count++ == 0) entry.first = source;
        weights_.push_back(weight);
      });
      for (int i = 0; i < entry.count; ++i) weights_[entry.start + i] *= share;
      entries_[pixel] = entry;
    }
  }

  int size() const { return axis_.target(); }

  TORCH_OPS_INLINE Taps operator[](int64_t pixel) const {
    const Entry entry = entries_[pixel];
    return {entry.first, entry.count, weights_.data() + entry.start};
  }

 private:
  struct Entry {
    int first, count, start;
  };

  AxisFilter<Real> axis_{};
  std::vector<Entry> entries_;
  std::vector<Real> weights_;
};

template <class Real>
class Antialiased {
 public:
  // Starts on the first `channels` of an image. Rows from `end_row` on will not be asked for.
  void begin(const Image& image, int channels, const AxisFilter<Real>& y, const AxisFilter<Real>& x,
             int end_row) {
    image_ = image;
    channels_ = channels;
    layout_ = RowLayout::of(image, channels);
    ys_.compute(y);
    xs_.compute(x);
    keeps_rows_ = !y.shrinks();
    end_row_ = keeps_rows_ ? image.height : end_row;
    band_ = {};
    pitch_ = round_up(x.target(), kWidth) + kWidth;
    columns_ = column_memory_.reserve<V>(round_up(layout_.length(image.width), kWidth));
    lines_ = line_memory_.reserve<Real>(kWidth * channels * pitch_);
  }

  // In rising order.
  TORCH_OPS_INLINE ResultRow<Real> row(int y) {
    const Real half = 0.5;
    if (!keeps_rows_) {
      if (y >= band_.end) compute_band(y);
      return {line_of(y), line_of(y), half, half, pitch_};
    }
    // Up to two taps, and none off the image.
    const Taps taps = ys_[y];
    if (taps.first + larger(taps.count, 1) > band_.end) compute_band(taps.first);
    const Real* const upper = line_of(larger(taps.first, band_.begin));
    if (taps.count > 1)
      return {upper, line_of(taps.first + 1), taps.weights[0], taps.weights[1], pitch_};
    const Real weight = taps.count > 0 ? half * taps.weights[0] : 0;
    return {upper, upper, weight, weight, pitch_};
  }

 private:
  using V = Vec<Real>;
  using Taps = typename TriangleTable<Real>::Taps;
  // A tile, of kWidth rows by kChunk elements, stays in L1.
  static constexpr int kWidth = kLanes<Real>, kChunk = (16 << 10) / kVectorBytes,
                       kTilePitch = kChunk + kWidth;

  TORCH_OPS_INLINE const Real* line_of(int y) const {
    return lines_ + (y - band_.begin) * channels_ * pitch_;
  }

  TORCH_OPS_INLINE Taps taps_of_band(int y) const {
    static constexpr Real kWhole = 1;
    return keeps_rows_ ? Taps{y, 1, &kWhole} : ys_[y];
  }

  [[gnu::noinline]] void compute_band(int first_row) {
    band_ = {first_row, smaller(first_row + kWidth, end_row_)};
    for (int channel = 0; channel < channels_; channel += layout_.together) {
      Real* const lines = lines_ + channel * pitch_;
      if constexpr (kShufflesBytes && std::is_same_v<Real, float>) {
        if (keeps_rows_ && image_.dtype == DType::kUInt8 && layout_.together > 1 &&
            layout_.step <= kQuad && band_.size() == kWidth) {
          transpose_pixels(image_.row<uint8_t>(channel, first_row));
          return sum_along_x<true>(lines);
        }
      }
      with_source_type<Real>(image_.dtype, [&](auto element) {
        sum_along_y(image_.row<decltype(element)>(channel, 0));
      });
      sum_along_x<false>(lines);
    }
  }

  // With nothing to sum along y, a column is a word for each whole pixel of the band.
  [[gnu::noinline]] void transpose_pixels(const uint8_t* source) const {
    const int64_t step = layout_.step, stride = image_.row_stride, width = image_.width;
    const int64_t last = layout_.length(image_.width) - 16;
    const Words order = pixel_order(layout_.step);
    V* const columns = columns_;
    int64_t x = 0;
    for (; x * step <= last; x += kQuad) {
      V rows[kQuad];
      TORCH_OPS_UNROLL
      for (int i = 0; i < kQuad; ++i) {
        const auto* const first = reinterpret_cast<const char*>(source) + i * stride + x * step;
        rows[i] = (V)shuffle_bytes(load_pieces(first, kQuad * stride), order);
      }
      transpose_pieces<float>(rows);
      TORCH_OPS_UNROLL
      for (int i = 0; i < kQuad; ++i) store(columns + x + i, rows[i]);
    }
    for (; x < width; ++x) {
      auto* const words = reinterpret_cast<uint8_t*>(columns + x);
      for (int y = 0; y < kWidth; ++y) {
        for (int i = 0; i < layout_.together; ++i)
          words[y * kQuad + i] = source[y * stride + x * step + i];
      }
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void sum_along_y(const T* source) {
    const int length = layout_.length(image_.width);
    if (tile_.empty()) tile_.resize(kWidth * kTilePitch);
    if constexpr (std::is_same_v<T, uint8_t>) {
      if (layout_.stride == 1 && length >= kByteBlock) return sum_bytes(source, length);
    }
    for (int first = 0; first < length; first += kChunk) {
      const int count = smaller(kChunk, length - first);
      for (int y = band_.begin; y < band_.end; ++y) {
        const Taps taps = taps_of_band(y);
        const T* const from = source + taps.first * image_.row_stride + first * layout_.stride;
        Real* const line = &tile_[(y - band_.begin) * kTilePitch];
        if (layout_.stride != 1 || count < kWidth) {
          sum_rows<Real, 1>(from, taps, count, line);
        } else if (sizeof(T) == 1 || count < kUnrolled * kWidth) {
          sum_rows<V, 1>(from, taps, count, line);
        } else {
          sum_rows<V, kUnrolled>(from, taps, count, line);
        }
      }
      for (int64_t i = 0; i < count; i += kWidth)
        transpose_square(&tile_[i], kTilePitch, reinterpret_cast<Real*>(columns_ + first + i),
                         kWidth);
    }
  }

  // Transposing also puts the bytes of each word back in order. The last chunk may overlap.
  TORCH_OPS_INLINE void sum_bytes(const uint8_t* source, int length) {
    const int most = smaller(kChunk, length / kByteBlock * kByteBlock);
    for (int next = 0; next < length; next += most) {
      const int count = smaller(most, round_up(length - next, kByteBlock)),
                first = smaller(next, length - count);
      for (int y = band_.begin; y < band_.end; ++y) {
        const Taps taps = taps_of_band(y);
        sum_byte_rows(source + taps.first * image_.row_stride + first, taps, count,
                      &tile_[(y - band_.begin) * kTilePitch]);
      }
      for (int64_t at = 0; at < count; at += kVectorBytes) {
        for (int i = 0; i < kQuad; ++i) {
          transpose_square(&tile_[at + i * kWidth], kTilePitch,
                           reinterpret_cast<Real*>(columns_ + first + at + i), kQuad * kWidth);
        }
      }
    }
  }

  static constexpr int kUnrolled = 8, kByteBlock = kUnrolled * kWidth;

  // Each kQuad vectors of the line hold the first to the last bytes of a vector of words.
  TORCH_OPS_INLINE void sum_byte_rows(const uint8_t* source, Taps taps, int64_t length,
                                      Real* line) const {
    const int64_t row_stride = image_.row_stride;
    for (int64_t at = 0; at < length; at += kByteBlock) {
      V sums[kUnrolled] = {};
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        const uint8_t* const from = source + at + tap * row_stride;
        const V weight = broadcast<V>(taps.weights[tap]);
        prefetch(from, kChunk);
        TORCH_OPS_UNROLL
        for (int i = 0; i < kUnrolled; ++i) {
          const auto words = load<Words>(from + i / kQuad * kVectorBytes);
          sums[i] = multiply_add(scaled_byte(words, i % kQuad), weight, sums[i]);
        }
      }
      TORCH_OPS_UNROLL
      for (int i = 0; i < kUnrolled; ++i)
        store(line + at + i * kWidth, sums[i] / kByteScales[i % kQuad]);
    }
  }

  // Unit is a scalar or a vector. The last kUnits overlap those before.
  template <class Unit, int kUnits, class T>
  TORCH_OPS_INLINE void sum_rows(const T* source, Taps taps, int64_t length, Real* line) const {
    constexpr int kUnit = sizeof(Unit) / sizeof(Real), kBlock = kUnits * kUnit;
    const int64_t stride = layout_.stride, row_stride = image_.row_stride;
    for (int64_t next = 0; next < length; next += kBlock) {
      const int64_t at = smaller(next, length - kBlock);
      Unit sums[kUnits] = {};
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        const T* const from = source + at * stride + tap * row_stride;
        const auto weight = broadcast<Unit>(taps.weights[tap]);
        TORCH_OPS_UNROLL
        for (int i = 0; i < kUnits; ++i)
          sums[i] = multiply_add(load_real<Unit>(from + i * kUnit), weight, sums[i]);
      }
      TORCH_OPS_UNROLL
      for (int i = 0; i < kUnits; ++i) store(line + at + i * kUnit, sums[i]);
    }
  }

  // Two pixels go together, since one's sums would wait on each other.
  template <bool kWholePixels>
  [[gnu::noinline, gnu::flatten]] void sum_along_x(Real* lines) const {
    const int64_t step = kWholePixels ? 1 : layout_.step, width = xs_.size(), pitch = pitch_;
    const V* const columns = columns_;
    with_channel_count(layout_.together, [&](auto channels) {
      const auto add = [&](const Taps& taps, int64_t tap, V* sums) {
        const V* const pixel = columns + (taps.first + tap) * step;
        const V weight = broadcast<V>(taps.weights[tap]);
        TORCH_OPS_UNROLL
        for (int i = 0; i < channels.value; ++i) {
          if constexpr (kWholePixels) {
            sums[i] = multiply_add(scaled_byte(load<Words>(pixel), i), weight, sums[i]);
          } else {
            sums[i] = multiply_add(load<V>(pixel + i), weight, sums[i]);
          }
        }
      };
      V square[channels.value][kWidth] = {};
      for (int64_t first = 0; first < width; first += kWidth) {
        for (int64_t x = first; x < smaller(first + kWidth, width); x += 2) {
          const Taps left = xs_[x], right = xs_[smaller(x + 1, width - 1)];
          V left_sums[kQuad] = {}, right_sums[kQuad] = {};
          const int64_t shared = smaller(left.count, right.count);
          for (int64_t tap = 0; tap < shared; ++tap) {
            add(left, tap, left_sums);
            add(right, tap, right_sums);
          }
          for (int64_t tap = shared; tap < left.count; ++tap) add(left, tap, left_sums);
          for (int64_t tap = shared; tap < right.count; ++tap) add(right, tap, right_sums);
          TORCH_OPS_UNROLL
          for (int i = 0; i < channels.value; ++i) {
            const Real scale = kWholePixels ? kByteScales[i] : 1;
            square[i][x - first] = left_sums[i] / scale;
            square[i][x - first + 1] = right_sums[i] / scale;
          }
        }
        for (int i = 0; i < channels.value; ++i) {
          transpose_square(reinterpret_cast<const Real*>(square[i]), kWidth,
                           lines + i * pitch + first, channels_ * pitch);
        }
      }
    });
  }

  Image image_{};
  RowLayout layout_{};
  TriangleTable<Real> ys_, xs_;
  int channels_ = 0, end_row_ = 0;
  // If y does not shrink, bands are the image's own rows, so that each is summed along x once.
  bool keeps_rows_ = false;
  Range<int> band_{};
  int64_t pitch_ = 0;
  std::vector<Real> tile_;
  Scratch column_memory_, line_memory_;
  V* columns_ = nullptr;   // by element of a source row, a lane for each row of the band
  Real* lines_ = nullptr;  // [row of the band][channel][x]
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
