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
    end_row_ = end_row;
    band_ = {};
    pitch_ = round_up(x.target(), kWidth) + kWidth;
    columns_ = column_memory_.reserve<V>(round_up(layout_.length(image.width), kWidth));
    lines_ = line_memory_.reserve<Real>(kWidth * channels * pitch_);
  }

  // In rising order.
  TORCH_OPS_INLINE ResultRow<Real> row(int y) {
    if (y >= band_.end) compute_band(y);
    const Real* const line = lines_ + (y - band_.begin) * channels_ * pitch_;
    return {line, line, Real{0.5}, Real{0.5}, pitch_};
  }

 private:
  using V = Vec<Real>;
  using Taps = typename TriangleTable<Real>::Taps;
  // A tile, of kWidth rows by kChunk elements, stays in L1.
  static constexpr int kWidth = kLanes<Real>, kChunk = (16 << 10) / kVectorBytes,
                       kTilePitch = kChunk + kWidth;

  [[gnu::noinline]] void compute_band(int first_row) {
    band_ = {first_row, smaller(first_row + kWidth, end_row_)};
    for (int channel = 0; channel < channels_; channel += layout_.together) {
      with_source_type<Real>(image_.dtype, [&](auto element) {
        sum_along_y(image_.row<decltype(element)>(channel, 0));
      });
      sum_along_x(lines_ + channel * pitch_);
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void sum_along_y(const T* source) {
    const int length = layout_.length(image_.width);
    if (tile_.empty()) tile_.resize(kWidth * kTilePitch);
    for (int first = 0; first < length; first += kChunk) {
      const int count = smaller(kChunk, length - first);
      for (int y = band_.begin; y < band_.end; ++y) {
        const Taps taps = ys_[y];
        const T* const from = source + taps.first * image_.row_stride + first * layout_.stride;
        Real* const line = &tile_[(y - band_.begin) * kTilePitch];
        if (layout_.stride != 1 || count < kWidth) {
          sum_rows<Real, 1>(from, taps, count, line);
        } else if (count < kUnrolled * kWidth) {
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

  static constexpr int kUnrolled = 8;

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

  [[gnu::noinline, gnu::flatten]] void sum_along_x(Real* lines) const {
    const int64_t step = layout_.step, width = xs_.size(), pitch = pitch_;
    const V* const columns = columns_;
    with_channel_count(layout_.together, [&](auto channels) {
      V square[channels.value][kWidth] = {};
      for (int64_t first = 0; first < width; first += kWidth) {
        for (int64_t x = first; x < smaller(first + kWidth, width); ++x) {
          const Taps taps = xs_[x];
          const V* pixel = columns + taps.first * step;
          V sums[kQuad] = {};
          for (int64_t tap = 0; tap < taps.count; ++tap, pixel += step) {
            TORCH_OPS_UNROLL
            for (int i = 0; i < channels.value; ++i)
              sums[i] = multiply_add(load<V>(pixel + i), broadcast<V>(taps.weights[tap]), sums[i]);
          }
          TORCH_OPS_UNROLL
          for (int i = 0; i < channels.value; ++i) square[i][x - first] = sums[i];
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
  Range<int> band_{};
  int64_t pitch_ = 0;
  std::vector<Real> tile_;
  Scratch column_memory_, line_memory_;
  V* columns_ = nullptr;   // by element of a source row, a lane for each row of the band
  Real* lines_ = nullptr;  // [row of the band][channel][x]
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
