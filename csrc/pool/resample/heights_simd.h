// Resizing uint8 to uint8 where only the height changes. Rows go from bytes to bytes in one pass,
// with sums of 16 bits. Each tap may add an error of 1/256 of a grey level before rounding.
// Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

class HeightResizer {
 public:
  // By sizes alone, so that neither strides nor the instruction set show in the result.
  static bool takes(const AxisFilter<float>& y, const AxisFilter<float>& x) {
    return x.is_identity() && x.target() >= kLeastWidth && y.most_taps() <= kMostTaps;
  }

  // Starts on the first `channels` of an image. A channels_last canvas must have no others.
  void begin(const Canvas& canvas, const Image& image, int channels, const AxisFilter<float>& y) {
    image_ = image;
    channels_ = channels;
    y_ = y;
    if (!y.is_linear()) table_.compute(y);
    layout_ = RowLayout::of(image, channels);
    packs_ = canvas.channels_last && channels > 1;
    flips_ = canvas.flips_channels;
    const int64_t width = image.width, length = layout_.length(image.width);
    const int64_t pitch = packs_ ? width : int64_t{canvas.height} * canvas.width;
    for (int i = 0; i < channels; ++i) {
      by_result_[i] = i * pitch;
      by_source_[i] = (flips_ ? channels - 1 - i : i) * pitch;
    }
    packer_.emplace(1, channels, by_result_, channels, nullptr);
    unpacker_.emplace(1, channels, by_source_, channels, nullptr);
    planes_ = memory_.reserve<char>(channels * width + length +
                                    (layout_.stride == 1 ? 0 : kMostTaps * width));
    line_ = planes_ + channels * width;
    gathered_ = line_ + length;
  }

  // `target` is the row's first pixel, in the first of the result's channels.
  [[gnu::noinline]] void write(int y, char* target) const {
    const Taps taps = taps_of(y);
    const int64_t width = image_.width;
    char* const planes = packs_ ? planes_ : target;
    const bool is_dense = layout_.step == layout_.together;
    if (layout_.step == 1) {
      for (int i = 0; i < channels_; ++i) average(taps, i, planes + by_source_[i]);
    } else if (is_dense && packs_ && !flips_) {
      return average(taps, 0, target);
    } else {
      average(taps, 0, line_);
      if (is_dense) unpacker_->move<false, kQuad>(planes, line_, {1, width, 0, 0});
      for (int i = 0; !is_dense && i < channels_; ++i)
        copy_runs(line_ + i, planes + by_source_[i], {width, 1, layout_.step, 1});
    }
    if (packs_) packer_->move<true, kQuad>(planes, target, {1, width, 0, 0});
  }

 private:
  using Pairs = Vec<uint16_t>;
  static constexpr int kMostTaps = 64, kLeastWidth = 128, kVectors = kLeastWidth / 64;

  struct Taps {
    int first, count;
    uint16_t weights[kMostTaps];  // in units of 2^-16
  };

  Taps taps_of(int y) const {
    Taps taps;
    const auto set = [&](int first, int count, const float* weights) {
      taps.first = first;
      taps.count = count;
      for (int i = 0; i < count; ++i)
        taps.weights[i] = static_cast<uint16_t>(smaller(weights[i] * 65536 + 0.5f, 65535.0f));
    };
    if (y_.is_linear()) {
      const LinearTaps<float> both = y_.linear(y);
      const bool has_two = both.second != both.first && both.second_weight > 0;
      const float weights[] = {has_two ? both.first_weight : 1, both.second_weight};
      set(both.first, 1 + has_two, weights);
    } else {
      const auto listed = table_[y];
      set(listed.first, listed.count, listed.weights);
    }
    return taps;
  }

  [[gnu::noinline]] void average(const Taps& taps, int channel, char* target) const {
    const char* source = reinterpret_cast<const char*>(image_.row<uint8_t>(channel, taps.first));
    const int64_t length = layout_.length(image_.width), count = taps.count;
    int64_t stride = image_.row_stride;
    if (layout_.stride != 1) {
      for (int64_t tap = 0; tap < count; ++tap)
        copy_runs(source + tap * stride, gathered_ + tap * length, {length, 1, layout_.stride, 1});
      source = gathered_;
      stride = length;
    }
    if (count == 1 && taps.weights[0] == 65535) return copy_runs(source, target, {1, length, 0, 0});

    // Half a grey level, and the half unit that each product loses on average.
    const auto start = Pairs{} + static_cast<uint16_t>(128 + count / 2);
    constexpr int kBlock = kVectors * kVectorBytes, kAhead = 512;
    for (int64_t next = 0; next < length; next += kBlock) {
      const int64_t at = smaller(next, length - kBlock);
      Pairs even[kVectors] = {start, start}, odd[kVectors] = {start, start};
      for (int64_t tap = 0; tap < count; ++tap) {
        const char* const from = source + at + tap * stride;
        const Pairs weight = Pairs{} + taps.weights[tap];
        prefetch(from, kAhead);
        TORCH_OPS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          const auto pairs = load<Pairs>(from + i * kVectorBytes);
          even[i] += high_product(pairs << 8, weight);
          odd[i] += high_product(pairs & 0xff00, weight);
        }
      }
      TORCH_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        store(target + at + i * kVectorBytes, even[i] >> 8 | (odd[i] & 0xff00));
    }
  }

  // Compilers know this loop as one instruction.
  static TORCH_OPS_INLINE Pairs high_product(Pairs a, Pairs b) {
    Pairs product;
    for (int i = 0; i < kLanes<uint16_t>; ++i)
      product[i] = static_cast<uint16_t>(uint32_t{a[i]} * b[i] >> 16);
    return product;
  }

  Image image_{};
  RowLayout layout_{};
  AxisFilter<float> y_{};
  TriangleTable<float> table_;
  int channels_ = 0;
  bool packs_ = false, flips_ = false;
  int64_t by_result_[kQuad] = {}, by_source_[kQuad] = {};  // where each channel's row starts
  std::optional<Interleaver> packer_, unpacker_;
  Scratch memory_;
  char *planes_ = nullptr, *line_ = nullptr, *gathered_ = nullptr;
};

}  // namespace torch_ops::resample::TORCH_OPS_ISA
