// Two rows of the mask are stretched along x, and each image row blends them.
// Compiled once per instruction set.

namespace torch_ops::paste::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

// Out is T, or Bool for a thresholded result.
template <class T, class Out>
class Painter {
 public:
  explicit Painter(const Params& params)
      : params_(params), threshold_(static_cast<Real>(params.threshold)) {}

  void paint(int64_t index, Range<int> rows) {
    const Placement<Real> placement = place<Real>(params_, index);
    const Range<int> xs = placement.x.pixels;
    const int64_t width = params_.width;
    const Out background = encode(placement.background);
    Out* const image = static_cast<Out*>(params_.output) + index * params_.height * width;
    Out* written = image + rows.begin * width;

    const int first_row = larger(rows.begin, placement.y.pixels.begin);
    const int end_row = xs.size() > 0 ? smaller(rows.end, placement.y.pixels.end) : 0;
    if (first_row < end_row) begin_mask(placement.x);
    for (int row = first_row; row < end_row; ++row) {
      const Blend<Real> blend = placement.y.blend(row, params_.mask_height);
      stretch_rows(index, blend.first);
      Out* const target = image + row * width + xs.begin;
      fill(written, target, background);
      blend_rows(blend.fraction, target, xs.size());
      written = target + xs.size();
    }
    fill(written, image + rows.end * width, background);
  }

 private:
  using Real = RealFor<T>;
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  TORCH_OPS_INLINE Out encode(Real value) const {
    if constexpr (std::is_same_v<Out, Bool>) {
      return {value > threshold_};
    } else {
      return from_real<T>(value);
    }
  }

  static TORCH_OPS_INLINE void fill(Out* begin, Out* end, Out value) {
    const Out zero{};
    if (__builtin_memcmp(&value, &zero, sizeof value) != 0) return std::fill(begin, end, value);
    __builtin_memset(begin, 0, (end - begin) * sizeof value);
  }

  void begin_mask(const Span<Real>& span) {
    blends_.resize(span.pixels.size());
    for (size_t i = 0; i < blends_.size(); ++i)
      blends_[i] = span.blend(span.pixels.begin + static_cast<int>(i), params_.mask_width);
    for (std::vector<Real>* line : {&upper_, &lower_, &blended_})
      line->resize(round_up<size_t>(blends_.size(), kWidth));
    upper_row_ = -2;
  }

  TORCH_OPS_INLINE void stretch_rows(int64_t index, int row) {
    if (row == upper_row_) return;
    if (row == upper_row_ + 1) {
      upper_.swap(lower_);
    } else {
      stretch(index, row, upper_.data());
    }
    stretch(index, row + 1, lower_.data());
    upper_row_ = row;
  }

  void stretch(int64_t index, int row, Real* line) {
    const int first = blends_.front().first;
    mask_row_.resize(blends_.back().first + 2 - first);
    const MaskRow<T> bordered(params_, index, row);
    for (size_t i = 0; i < mask_row_.size(); ++i)
      mask_row_[i] = bordered[first + static_cast<int>(i)];
    for (const Blend<Real> blend : blends_)
      *line++ = blend.of([&](int x) { return mask_row_[x - first]; });
  }

  TORCH_OPS_INLINE void blend_rows(Real fraction, Out* target, int count) {
    Real* const line = blended_.data();
    const Real *const upper = upper_.data(), *const lower = lower_.data();
    for (int x = 0; x < count; x += kWidth)
      store(line + x, (1 - fraction) * load<V>(upper + x) + fraction * load<V>(lower + x));
    if constexpr (std::is_same_v<Out, Bool>) {
      const Real threshold = threshold_;
      int x = 0;
      if constexpr (std::is_same_v<Real, float>) {
        for (; x + kWidth <= count; x += kWidth)
          store_narrowed(&target[x].bits, (Words)(load<V>(line + x) > threshold) & 1);
      }
      for (; x < count; ++x) target[x] = {line[x] > threshold};
    } else {
      convert(line, target, count);
    }
  }

  const Params& params_;
  const Real threshold_;
  std::vector<Blend<Real>> blends_;
  std::vector<Real> mask_row_, upper_, lower_, blended_;
  int upper_row_ = 0;
};

// Rows count through all the masks' images.
template <class T, class Out>
void paint_rows(const Params& params, Range<int64_t> rows) {
  Painter<T, Out> painter(params);
  for_each_image(rows, params.height,
                 [&](int64_t index, Range<int> part) { painter.paint(index, part); });
}

}  // namespace torch_ops::paste::TORCH_OPS_ISA
