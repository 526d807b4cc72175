// Shrinking under the triangle filter. Rows are summed first, since that needs no shuffles and
// leaves fewer to filter along x. Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

template <class Real>
class Antialiased {
 public:
  // Starts on the first `channels` of an image.
  void begin(const Image& image, int channels, Axis<Real> y, Axis<Real> x) {
    const RowLayout layout = RowLayout::of(image, channels);
    const bool has_taps = x == x_ && layout.step == layout_.step;
    image_ = image;
    channels_ = channels;
    layout_ = layout;
    y_ = y;
    x_ = x;
    if (!has_taps) tabulate();
    lines_ = line_memory_.reserve<Real>(channels * pitch_);
  }

  ResultRow<Real> row(int y) {
    const Range<int> rows = normalised(y_.triangle(y), row_weights_);
    for (int channel = 0; channel < channels_; channel += layout_.together) {
      with_source_type<Real>(image_.dtype, [&](auto element) {
        sum_rows(image_.row<decltype(element)>(channel, rows.begin), rows.size());
      });
      filter(lines_ + channel * pitch_);
    }
    return {lines_, lines_, Real{0.5}, Real{0.5}, pitch_};
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  // Returns the pixels that have a weight.
  static Range<int> normalised(TriangleTaps<Real> taps, std::vector<Real>& weights) {
    Range<int> pixels = taps.pixels;
    while (pixels.size() > 1 && taps.weight(pixels.begin) == 0) ++pixels.begin;
    while (pixels.size() > 1 && taps.weight(pixels.end - 1) == 0) --pixels.end;
    weights.resize(pixels.size());
    Real total = 0;
    for (int i = 0; i < pixels.size(); ++i) total += weights[i] = taps.weight(pixels.begin + i);
    const Real share = 1 / total;
    for (Real& weight : weights) weight *= share;
    return pixels;
  }

  // The weights are [vector][tap][lane], with zeros where a lane has fewer taps than its vector.
  void tabulate() {
    pitch_ = round_up(x_.target, kWidth) + kWidth;
    offsets_.assign(pitch_, 0);
    tap_counts_.assign(ceil_div(x_.target, kWidth), 0);
    weights_.clear();
    int most = 0;
    size_t start = 0;
    for (int x = 0; x < x_.target; ++x) {
      if (x % kWidth == 0) start = weights_.size();
      const Range<int> pixels = normalised(x_.triangle(x), row_weights_);
      int& count = tap_counts_[x / kWidth];
      count = larger(count, pixels.size());
      most = larger(most, count);
      weights_.resize(start + static_cast<size_t>(count) * kWidth);
      for (int i = 0; i < pixels.size(); ++i)
        weights_[start + static_cast<size_t>(i) * kWidth + x % kWidth] = row_weights_[i];
      offsets_[x] = pixels.begin * layout_.step;
    }
    summed_.resize(static_cast<size_t>(x_.source + most) * layout_.step + kQuad);
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void sum_rows(const T* source, int count) {
    const int length = layout_.length(image_.width);
    if (layout_.stride != 1 || length < kWidth) return sum_rows<Real, 1>(source, count, length);
    if (length < 4 * kWidth) return sum_rows<V, 1>(source, count, length);
    sum_rows<V, 4>(source, count, length);
  }

  // Unit is a scalar or a vector. The last kUnits overlap those before.
  template <class Unit, int kUnits, class T>
  TORCH_OPS_INLINE void sum_rows(const T* source, int count, int length) {
    constexpr int kUnit = sizeof(Unit) / sizeof(Real), kBlock = kUnits * kUnit;
    const int64_t stride = layout_.stride, row_stride = image_.row_stride;
    const Real* const weights = row_weights_.data();
    Real* const summed = summed_.data();
    for (int next = 0; next < length; next += kBlock) {
      const int at = smaller(next, length - kBlock);
      Unit sums[kUnits] = {};
      for (int row = 0; row < count; ++row) {
        const T* const from = source + at * stride + row * row_stride;
        const auto weight = broadcast<Unit>(weights[row]);
        TORCH_OPS_UNROLL
        for (int i = 0; i < kUnits; ++i)
          sums[i] = multiply_add(load_real<Unit>(from + i * kUnit), weight, sums[i]);
      }
      TORCH_OPS_UNROLL
      for (int i = 0; i < kUnits; ++i) store(summed + at + i * kUnit, sums[i]);
    }
  }

  [[gnu::noinline, gnu::flatten]] void filter(Real* line) const {
    const int step = layout_.step, width = x_.target;
    const Real *const summed = summed_.data(), *weights = weights_.data();
    // A tap that a lane does not have must not bring it a NaN.
    const auto add = [](V& sum, V value, V weight) {
      sum = multiply_add(weight != 0 ? value : V{}, weight, sum);
    };
    with_channel_count(layout_.together, [&](auto channels) {
      for (int x = 0; x < width; x += kWidth) {
        const int32_t* const offsets = offsets_.data() + x;
        const int64_t count = tap_counts_[x / kWidth];
        V sums[kQuad] = {};
        if (channels == 1 && step == 1) {
          for (int64_t tap = 0; tap < count; tap += kQuad) {
            const Quad<V> taps = gather(summed + tap, offsets);
            TORCH_OPS_UNROLL
            for (int i = 0; i < kQuad; ++i) {
              if (tap + i < count) add(sums[0], taps.of[i], load<V>(weights + (tap + i) * kWidth));
            }
          }
        } else {
          for (int64_t tap = 0; tap < count; ++tap) {
            const Quad<V> pixel = gather(summed + tap * step, offsets);
            TORCH_OPS_UNROLL
            for (int i = 0; i < channels.value; ++i)
              add(sums[i], pixel.of[i], load<V>(weights + tap * kWidth));
          }
        }
        weights += count * kWidth;
        TORCH_OPS_UNROLL
        for (int i = 0; i < channels.value; ++i) store(line + i * pitch_ + x, sums[i]);
      }
    });
  }

  Image image_{};
  RowLayout layout_{};
  Axis<Real> y_{}, x_{};
  int channels_ = 0;
  int64_t pitch_ = 0;
  std::vector<int32_t> offsets_, tap_counts_;
  std::vector<Real> weights_, row_weights_, summed_;
  Scratch line_memory_;
  Real* lines_ = nullptr;
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
