// Bilinear resizing. Only the source's rows that are needed are stretched along x, each once, and
// two are kept. Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

template <class Real, int kMaxChannels = kQuad>
class Bilinear {
 public:
  // Starts on the first `channels` of an image. Only `columns` of the result will be computed.
  void begin(const Image& image, int channels, const AxisFilter<Real>& y, const AxisFilter<Real>& x,
             Range<int> columns) {
    const RowLayout layout = RowLayout::of(image, channels);
    const bool has_taps = x == x_ && layout.step == layout_.step && image.dtype == image_.dtype;
    image_ = image;
    channels_ = channels;
    layout_ = layout;
    y_ = y;
    x_ = x;
    columns_ = columns = {columns.begin / kWidth * kWidth, columns.end};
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
    LinearTaps<Real> taps = y_.linear(y);
    // A pixel is never NaN, so a row without weight need not be read.
    if (taps.second_weight == 0 && !is_floating(image_.dtype)) taps.second = taps.first;
    if (held_[1] == taps.first) {
      std::swap(held_[0], held_[1]);
      std::swap(lines_[0], lines_[1]);
    }
    rows_ahead_ = y_.shrinks() ? y_.linear(y + 1).first - taps.first : 1;
    const bool has_two = taps.second != taps.first;
    if (held_[0] != taps.first) stretch_row(taps.first, 0);
    if (has_two && held_[1] != taps.second) stretch_row(taps.second, 1);
    return {lines_[0], lines_[has_two], taps.first_weight, taps.second_weight, pitch_};
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  void tabulate() {
    pitch_ = round_up(x_.target(), kWidth) + kWidth;
    offsets_.resize(pitch_);
    byte_orders_.clear();
    float_orders_.clear();
    fractions_.resize(pitch_);
    const AxisFilter<Real> axis = x_;
    for (int x = 0; x < pitch_; ++x) {
      const LinearTaps<Real> taps = axis.linear(smaller(x, axis.target() - 1));
      offsets_[x] = taps.first * layout_.step;
      fractions_[x] = taps.second_weight;
    }
    staged_.resize((x_.source() + 1) * layout_.step + kQuad + kWidth);
    if constexpr (kShufflesBytes && std::is_same_v<Real, float>) {
      if (x_.is_identity()) return;
      if (image_.dtype == DType::kUInt8) plan_shuffles(1, byte_orders_);
      plan_shuffles(sizeof(float), float_orders_);
    }
  }

  // Where both taps of two neighbouring lanes lie within 16 bytes, one load and a shuffle give all
  // four as words: the first taps, then the second. A piece has two pairs, whose orders share
  // bytes, so that the tables stay in L1.
  void plan_shuffles(int element_bytes, std::vector<uint32_t>& orders) const {
    orders.assign(pitch_, 0);
    for (int x = 0; x < pitch_; x += 2) {
      const int64_t apart = offsets_[x + 1] - offsets_[x], next = layout_.step;
      if ((apart + next) * element_bytes > 12) return orders.clear();
      uint32_t* order = &orders[x / kQuad * kQuad];
      for (const int64_t element : {int64_t{0}, apart, next, apart + next})
        *order++ |= word_at(static_cast<uint32_t>(element * element_bytes)) << x % kQuad * 2;
    }
  }

  [[gnu::noinline]] void stretch_row(int y, int slot) {
    held_[slot] = y;
    for (int channel = 0; channel < channels_; channel += layout_.together) {
      Real* const line = lines_[slot] + channel * pitch_;
      Range<int> rest = columns_;
      with_source_type<Real>(image_.dtype, [&](auto element) {
        using T = decltype(element);
        const T* const source = image_.row<T>(channel, y);
        if (std::is_arithmetic_v<T> && layout_.stride == 1) rest.begin = inside_end_;
        // First, so that its stores have landed by the time they are read.
        if (rest.size() > 0) stage(source, rest);
        if constexpr (std::is_arithmetic_v<T>) stretch(source, {columns_.begin, rest.begin}, line);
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
    prefetch(source + from * layout_.stride, bytes_ahead<T>());
    for (int i = 0; i < layout_.together; ++i) staged[last + step + i] = staged[last + i];
  }

  // To the row that will be read in this one's place. Stretching is too slow a loop for the
  // processor to overlap its cache misses, and rows may be skipped.
  template <class T>
  TORCH_OPS_INLINE int64_t bytes_ahead() const {
    return rows_ahead_ * image_.row_stride * static_cast<int64_t>(sizeof(T));
  }

  struct Taps {
    Quad<V> first, second;  // by channel
  };

  // Picks the cheapest way to read the taps. All give the same numbers.
  template <class T>
  [[gnu::noinline, gnu::flatten]] void stretch(const T* source, Range<int> columns,
                                               Real* line) const {
    constexpr bool kIsByte = sizeof(T) == 1;
    const int step = layout_.step, next = x_.is_identity() ? 0 : step;
    const int32_t* const offsets = offsets_.data();
    const std::vector<uint32_t>& orders = kIsByte ? byte_orders_ : float_orders_;
    const auto gathered = [=](int shift, int64_t x) {
      return elements(source + shift, offsets + x);
    };
    const auto shuffled = [=, orders = orders.data()](int64_t x) {
      const auto pair = [&](int index) {
        const auto pieces = (Words)gather_pieces(source, offsets + x + 2 * index, kQuad);
        return (Vec<uint64_t>)shuffle_bytes(pieces,
                                            load<Words>(orders + x) >> 4 * index & 0x0f0f0f0f);
      };
      constexpr auto kPairs = std::make_index_sequence<kLanes<uint64_t>>{};
      const Vec<uint64_t> left = pair(0), right = pair(1);
      return Taps{elements_of<T>((Words)zip_pieces<uint64_t, false>(left, right, kPairs)),
                  elements_of<T>((Words)zip_pieces<uint64_t, true>(left, right, kPairs))};
    };
    const auto twice = [](Quad<V> pixel) { return Taps{pixel, pixel}; };

    if (step == 1) {
      const auto plane = [&](auto read_taps) { blend_taps<1>(source, columns, line, read_taps); };
      if (next == 0) return plane([&](int64_t x) { return twice({{load_real<V>(source + x)}}); });
      if (!orders.empty()) return plane(shuffled);
      return plane([&](int64_t x) {
        const Quad<V> taps = gathered(0, x);
        return Taps{taps, {{taps.of[1]}}};
      });
    }
    with_channel_count<kMaxChannels>(layout_.together, [&](auto channels) {
      const auto pixels = [&](auto read_taps) {
        blend_taps<decltype(channels)::value>(source, columns, line, read_taps);
      };
      if constexpr (kIsByte) {
        if (kShufflesBytes && next == 0 && step <= kQuad) {
          const Words order = pixel_order(step);
          return pixels([&](int64_t x) {
            const auto* const first = reinterpret_cast<const char*>(source) + x * step;
            return twice(elements_of<T>(shuffle_bytes(load_pieces(first, kQuad * step), order)));
          });
        }
        if (!orders.empty()) return pixels(shuffled);
        if (next == step && step < kQuad) {  // both pixels are within the first two words
          return pixels([&](int64_t x) {
            const Quad<V> words = gather(source, offsets + x);
            const Words low = (Words)words.of[0], high = (Words)words.of[1];
            return Taps{elements_of<T>(low),
                        elements_of<T>(low >> 8 * step | high << (32 - 8 * step))};
          });
        }
      }
      pixels([&](int64_t x) { return Taps{gathered(0, x), gathered(next, x)}; });
    });
  }

  template <int kChannels, class T, class ReadTaps>
  TORCH_OPS_INLINE void blend_taps(const T* source, Range<int> columns, Real* line,
                                   ReadTaps read_taps) const {
    const Real* const fractions = fractions_.data();
    const int32_t* const offsets = offsets_.data();
    const int64_t pitch = pitch_,
                  ahead = static_cast<const void*>(source) == staged_.data() ? 0 : bytes_ahead<T>();
    for (int64_t x = columns.begin; x < columns.end; x += kWidth) {
      prefetch(source + offsets[x], ahead);
      const Taps taps = read_taps(x);
      const V second = load<V>(fractions + x), first = 1 - second;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kChannels; ++i)
        store(line + i * pitch + x, blend(taps.first.of[i], first, taps.second.of[i], second));
    }
  }

  // What each lane's word holds: four bytes, or one float.
  template <class T>
  static TORCH_OPS_INLINE Quad<V> elements_of(Words words) {
    Quad<V> quad{{(V)words}};
    if constexpr (sizeof(T) == 1) {
      TORCH_OPS_UNROLL
      for (int i = 0; i < kQuad; ++i)
        quad.of[i] = __builtin_convertvector((Vec<int32_t>)(words >> 8 * i & 0xff), V);
    }
    return quad;
  }

  template <class T>
  static TORCH_OPS_INLINE Quad<V> elements(const T* source, const int32_t* offsets) {
    if constexpr (sizeof(T) == 1) {
      return elements_of<T>((Words)gather(source, offsets).of[0]);
    } else {
      return gather(source, offsets);
    }
  }

  Image image_{};
  RowLayout layout_{};
  AxisFilter<Real> y_{}, x_{};
  Range<int> columns_{};
  int channels_ = 0, inside_end_ = 0, rows_ahead_ = 0, held_[2] = {};
  int64_t pitch_ = 0;
  std::vector<int32_t> offsets_;
  std::vector<uint32_t> byte_orders_, float_orders_;  // empty where lanes lie too far apart
  std::vector<Real> fractions_, staged_;
  Scratch line_memory_;
  Real* lines_[2] = {};
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
