// Bilinear resizing. Only the source's rows that are needed are stretched along x, each once, and
// two are kept. Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

template <class Real>
class Bilinear {
 public:
  // Starts on the first `channels` of an image. Only `columns` of the result will be computed.
  void begin(const Image& image, int channels, Axis<Real> y, Axis<Real> x, Range<int> columns,
             bool antialias = false) {
    const RowLayout layout = RowLayout::of(image, channels);
    const bool has_taps = x == x_ && layout.step == layout_.step && antialias == antialias_;
    image_ = image;
    channels_ = channels;
    layout_ = layout;
    y_ = y;
    x_ = x;
    columns_ = columns;
    antialias_ = antialias;
    if (!has_taps) tabulate();
    lines_[0] = line_memory_.reserve<Real>(2 * channels * pitch_);
    lines_[1] = lines_[0] + channels * pitch_;
    held_[0] = held_[1] = -1;

    // A lane loads 16 bytes at each of its taps, which near the row's end would pass it.
    const int reach = layout.step + (image.dtype == DType::kUInt8 ? 16 : kQuad);
    const int32_t* const first = offsets_.data() + columns.begin;
    const auto inside =
        std::upper_bound(first, first + columns.size(), layout.length(image.width) - reach) - first;
    inside_end_ = columns.begin + static_cast<int>(inside) / kWidth * kWidth;
  }

  // Rows are cheapest in rising order.
  TORCH_OPS_INLINE ResultRow<Real> row(int y) {
    LinearTaps<Real> taps = y_.linear(y, antialias_);
    // A pixel is never NaN, so a row without weight need not be read.
    if (taps.second_weight == 0 && !is_floating(image_.dtype)) taps.second = taps.first;
    if (held_[1] == taps.first) {
      std::swap(held_[0], held_[1]);
      std::swap(lines_[0], lines_[1]);
    }
    const bool has_two = taps.second != taps.first;
    if (held_[0] != taps.first) stretch_row(taps.first, 0);
    if (has_two && held_[1] != taps.second) stretch_row(taps.second, 1);
    return {lines_[0], lines_[has_two], taps.first_weight, taps.second_weight, pitch_};
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  void tabulate() {
    pitch_ = round_up(x_.target, kWidth) + kWidth;
    offsets_.resize(pitch_);
    weights_.resize(2 * pitch_);
    for (int x = 0; x < pitch_; ++x) {
      const LinearTaps<Real> taps = x_.linear(smaller(x, x_.target - 1), antialias_);
      offsets_[x] = taps.first * layout_.step;
      weights_[x] = taps.first_weight;
      weights_[pitch_ + x] = taps.second_weight;
    }
    staged_.resize((x_.source + 1) * layout_.step + kQuad + kWidth);
  }

  [[gnu::noinline]] void stretch_row(int y, int slot) {
    held_[slot] = y;
    for (int channel = 0; channel < channels_; channel += layout_.together) {
      Real* const line = lines_[slot] + channel * pitch_;
      Range<int> rest = columns_;
      with_source_type<Real>(image_.dtype, [&](auto element) {
        using T = decltype(element);
        const T* const source = image_.row<T>(channel, y);
        if constexpr (std::is_arithmetic_v<T>) {
          if (layout_.stride == 1) {
            stretch(source, {rest.begin, inside_end_}, line);
            rest.begin = inside_end_;
          }
        }
        if (rest.size() > 0) stage(source, rest);
      });
      stretch(staged_.data(), rest, line);
    }
  }

  // Copies what these columns read to a line that has room, with the last pixel twice.
  template <class T>
  TORCH_OPS_INLINE void stage(const T* source, Range<int> columns) {
    const int step = layout_.step, last = (image_.width - 1) * step;
    const int from = offsets_[columns.begin], to = smaller(offsets_[columns.end - 1] + step, last);
    Real* const staged = staged_.data();
    read_line(source + from * layout_.stride, layout_.stride, to + layout_.together - from,
              staged + from);
    for (int i = 0; i < layout_.together; ++i) staged[last + step + i] = staged[last + i];
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void stretch(const T* source, Range<int> columns,
                                               Real* line) const {
    const int step = layout_.step, next = x_.source == x_.target ? 0 : step;
    const int32_t* const offsets = offsets_.data();
    const Real* const weights = weights_.data();
    const int64_t pitch = pitch_;
    const auto for_each_vector = [&](auto channels, auto read_taps) {
      for (int64_t x = columns.begin; x < columns.end; x += kWidth) {
        const auto [first, second] = read_taps(x);
        const V first_weight = load<V>(weights + x), second_weight = load<V>(weights + pitch + x);
        TORCH_OPS_UNROLL
        for (int i = 0; i < channels.value; ++i)
          store(line + i * pitch + x,
                blend(first.of[i], first_weight, second.of[i], second_weight));
      }
    };
    constexpr std::integral_constant<int, 1> one;
    if (step == 1 && next == 0) {
      return for_each_vector(one, [&](int64_t x) {
        const V same = load_real<V>(source + x);
        return Taps{{{same}}, {{same}}};
      });
    }
    if (step == 1) {
      return for_each_vector(one, [&](int64_t x) {
        const Quad<V> pixels = elements(source, offsets + x);
        return Taps{pixels, {{pixels.of[1]}}};
      });
    }
    with_channel_count(layout_.together, [&](auto channels) {
      if constexpr (sizeof(T) == 1) {
        if (next == step && step < kQuad) {  // both pixels are within the first two words
          return for_each_vector(channels, [&](int64_t x) {
            const Quad<V> words = gather(source, offsets + x);
            const Words low = (Words)words.of[0], high = (Words)words.of[1];
            return Taps{bytes_of(low), bytes_of(low >> 8 * step | high << (32 - 8 * step))};
          });
        }
      }
      for_each_vector(channels, [&](int64_t x) {
        return Taps{elements(source, offsets + x), elements(source + next, offsets + x)};
      });
    });
  }

  struct Taps {
    Quad<V> first, second;
  };

  static TORCH_OPS_INLINE Quad<Vec<float>> bytes_of(Words words) {
    Quad<Vec<float>> bytes;
    TORCH_OPS_UNROLL
    for (int i = 0; i < kQuad; ++i)
      bytes.of[i] = __builtin_convertvector((Vec<int32_t>)(words >> 8 * i & 0xff), Vec<float>);
    return bytes;
  }

  template <class T>
  static TORCH_OPS_INLINE Quad<V> elements(const T* source, const int32_t* offsets) {
    if constexpr (sizeof(T) == 1) {
      return bytes_of((Words)gather(source, offsets).of[0]);
    } else {
      return gather(source, offsets);
    }
  }

  Image image_{};
  RowLayout layout_{};
  Axis<Real> y_{}, x_{};
  Range<int> columns_{};
  int channels_ = 0, inside_end_ = 0, held_[2] = {};
  bool antialias_ = false;
  int64_t pitch_ = 0;
  std::vector<int32_t> offsets_;
  std::vector<Real> weights_, staged_;
  Scratch line_memory_;
  Real* lines_[2] = {};
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
