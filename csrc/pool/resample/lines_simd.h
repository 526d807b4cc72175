// What the resizers of bilinear_simd.h and antialias_simd.h share. Each gives the result of up to
// kQuad channels a row at a time. Compiled once per instruction set.

namespace torch_ops::resample::TORCH_OPS_ISA {

// How a row of the source is read: one channel at a time, or whole pixels if it is interleaved.
struct RowLayout {
  int step;        // between pixels, in a line
  int together;    // channels in a line
  int64_t stride;  // in the source, between the elements of a line

  static RowLayout of(const Image& image, int channels) {
    constexpr int kMaxStep = 32;
    const int64_t step = image.column_stride;
    if ((image.channel_stride == 1 || channels == 1) && step >= channels && step <= kMaxStep)
      return {static_cast<int>(step), channels, 1};
    return {1, 1, step};
  }

  // The elements from the first channel of a pixel to the last channel of a later one.
  int length(int pixels) const { return (pixels - 1) * step + together; }
};

// A row of the result is a blend of two lines. Each channel's are `pitch` after the one before, and
// may be read a vector past their end.
template <class Real>
struct ResultRow {
  const Real *upper, *lower;
  Real upper_weight, lower_weight;
  int64_t pitch;

  TORCH_OPS_INLINE Vec<Real> at(int channel, int64_t x) const {
    using V = Vec<Real>;
    return blend(load<V>(upper + channel * pitch + x), broadcast<V>(upper_weight),
                 load<V>(lower + channel * pitch + x), broadcast<V>(lower_weight));
  }
};

template <int kMost = kQuad, class Visit>
TORCH_OPS_INLINE void with_channel_count(int channels, Visit visit) {
  if (channels == kMost) return visit(std::integral_constant<int, kMost>{});
  if constexpr (kMost > 1) with_channel_count<kMost - 1>(channels, visit);
}

}  // namespace torch_ops::resample::TORCH_OPS_ISA
