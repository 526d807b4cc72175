// Writes the canvas a row at a time: border, normalised image, border.
// Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "simd/interleave.h"
#include "pool/resample/gather_simd.h"
#include "pool/resample/bytes_simd.h"
#include "pool/resample/lines_simd.h"
#include "pool/resample/antialias_simd.h"
#include "pool/resample/bilinear_simd.h"
#include "pool/resample/heights_simd.h"
// clang-format on

namespace torch_ops::resample::TORCH_OPS_ISA {

template <class Real>
class Painter {
 public:
  explicit Painter(const Canvas& canvas)
      : canvas_(canvas),
        element_bytes_(canvas.element_bytes()),
        gives_bytes_(canvas.epilogue.dtype == DType::kUInt8) {}

  void paint(int64_t index, const Picture& picture, Range<int> rows) {
    index_ = index;
    columns_ = picture.columns;
    const Range<int> inside{clamped(picture.rows.begin, rows.begin, rows.end),
                            clamped(picture.rows.end, rows.begin, rows.end)};
    AxisFilter<Real> y(picture.image.height, picture.rows.size(), canvas_.rounding,
                       canvas_.antialias),
        x(picture.image.width, columns_.size(), canvas_.rounding, canvas_.antialias);
    if (picture.box) {
      y = y.cropped(picture.box->low[kY], picture.box->high[kY]);
      x = x.cropped(picture.box->low[kX], picture.box->high[kX]);
    }
    const bool is_bilinear = y.is_linear() && x.is_linear();
    bool only_height = false;
    if constexpr (kIsFloat) {
      only_height = gives_bytes_ && canvas_.channels <= kQuad && HeightResizer::takes(y, x);
    }
    const int64_t together = canvas_.channels_last || picture.image.channel_stride == 1 ? kQuad : 1;

    for (int64_t first = 0; first < canvas_.channels; first += together) {
      const int channels = static_cast<int>(smaller(together, canvas_.channels - first));
      select_channels(first, channels);
      Image image = picture.image;
      with_source_type<Real>(
          image.dtype, [&](auto element) { image.data = image.row<decltype(element)>(first, 0); });
      if (inside.size() > 0) {
        if (only_height) {
          if constexpr (kIsFloat) heights_.begin(canvas_, image, channels, y);
        } else if (is_bilinear) {
          bilinear_.begin(image, channels, y, x, {0, x.target()});
        } else {
          antialiased_.begin(image, channels, y, x, inside.end - picture.rows.begin);
        }
      }

      for (int row = rows.begin; row < rows.end; ++row) {
        if (row < inside.begin || row >= inside.end) {
          write_border(row, {0, canvas_.width});
          continue;
        }
        const int within = row - picture.rows.begin;
        write_border(row, {0, columns_.begin});
        if (only_height) {
          heights_.write(within, target(channels_.begin, row, columns_.begin));
        } else {
          write_window(row, is_bilinear ? bilinear_.row(within) : antialiased_.row(within));
        }
        write_border(row, {columns_.end, canvas_.width});
      }
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;
  static constexpr bool kIsFloat = std::is_same_v<Real, float>;

  // The result's channels that the source's `first` and those after it become.
  void select_channels(int64_t first, int count) {
    const int64_t one_end = canvas_.counterpart(first),
                  other_end = canvas_.counterpart(first + count - 1);
    channels_ = {smaller(one_end, other_end), larger(one_end, other_end) + 1};
  }

  // Which of a ResultRow's channels this one of the result is.
  TORCH_OPS_INLINE int source_of(int64_t channel) const {
    return static_cast<int>(canvas_.flips_channels ? channels_.end - 1 - channel
                                                   : channel - channels_.begin);
  }

  TORCH_OPS_INLINE char* target(int64_t channel, int y, int x) const {
    return static_cast<char*>(canvas_.output) +
           canvas_.index(index_, channel, y, x) * element_bytes_;
  }

  [[gnu::noinline]] void encode(const Real* values, char* target, int64_t count) const {
    pool::with_output_type(canvas_.epilogue.dtype, [&](auto element) {
      convert(values, reinterpret_cast<decltype(element)*>(target), count);
    });
  }

  // One row of border for every channel, laid out as in the result.
  void make_border() {
    const int64_t width = canvas_.width, channels = canvas_.channels;
    const int64_t step = canvas_.channels_last ? channels : 1;
    std::vector<Real> values(width * channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Real* const first = values.data() + channel * (canvas_.channels_last ? 1 : width);
      const auto value = static_cast<Real>(canvas_.border(channel));
      for (int64_t x = 0; x < width; ++x) first[x * step] = value;
    }
    border_.resize(values.size() * element_bytes_);
    encode(values.data(), border_.data(), values.size());
  }

  void write_border(int y, Range<int> columns) {
    if (columns.size() == 0) return;
    if (border_.empty()) make_border();
    const int64_t bytes = columns.size() * element_bytes_;
    if (canvas_.channels_last) {
      if (channels_.begin > 0) return;
      return copy_runs(border_.data(), target(0, y, columns.begin),
                       {1, bytes * canvas_.channels, 0, 0});
    }
    const int64_t row_bytes = canvas_.width * element_bytes_;
    copy_runs(border_.data() + channels_.begin * row_bytes,
              target(channels_.begin, y, columns.begin),
              {channels_.size(), bytes, row_bytes, row_bytes * canvas_.height});
  }

  [[gnu::noinline]] void write_window(int y, const ResultRow<Real> row) {
    if constexpr (kShufflesBytes && kIsFloat) {
      if (gives_bytes_ && columns_.size() >= kQuad * kWidth &&
          (!canvas_.channels_last || canvas_.channels <= kQuad))
        return write_bytes(y, row);
    }
    if (canvas_.channels_last) return write_pixels(y, row);
    const int width = columns_.size();
    constexpr DType kReal = sizeof(Real) == 8 ? DType::kFloat64 : DType::kFloat32;
    const bool is_direct = canvas_.epilogue.dtype == kReal && width >= kWidth;
    for (int64_t channel = channels_.begin; channel < channels_.end; ++channel) {
      char* const to = target(channel, y, columns_.begin);
      Real* const line =
          is_direct ? reinterpret_cast<Real*>(to) : line_memory_.reserve<Real>(width + kWidth);
      const V gain = broadcast<V>(canvas_.epilogue.gain<Real>(channel)),
              bias = broadcast<V>(canvas_.epilogue.bias<Real>(channel));
      const int source = source_of(channel), last = larger(width - kWidth, 0);
      for (int64_t x = 0; x < last; x += kWidth)
        store(line + x, multiply_add(row.at(source, x), gain, bias));
      store(line + last, multiply_add(row.at(source, last), gain, bias));
      if (!is_direct) encode(line, to, width);
    }
  }

  // Four vectors are rounded into one, a byte of each to a lane. They are the channels of a pixel,
  // or in a plane they follow one another.
  [[gnu::noinline, gnu::flatten]] void write_bytes(int y, const ResultRow<Real> row) {
    const auto merged = [](auto count, auto value) {
      Words words{};
      TORCH_OPS_UNROLL
      for (int i = 0; i < count.value; ++i) {
        // Only sums of very many taps pass 255, and one comparison of integers is cheapest.
        const auto pixels = (Words) __builtin_convertvector(value(i) + 0.5f, Vec<int32_t>);
        words |= (pixels > 255 ? 255 : pixels) << 8 * i;
      }
      return words;
    };
    const int64_t width = columns_.size();
    if (!canvas_.channels_last || canvas_.channels == 1) {
      constexpr int kBlock = kQuad * kWidth;
      for (int64_t channel = channels_.begin; channel < channels_.end; ++channel) {
        char* const to = target(channel, y, columns_.begin);
        const int source = source_of(channel);
        for (int64_t next = 0; next < width; next += kBlock) {
          const int64_t x = smaller(next, width - kBlock);
          const Words words = merged(std::integral_constant<int, kQuad>{},
                                     [&](int i) { return row.at(source, x + i * kWidth); });
          store(to + x, in_plane_order(words, std::make_index_sequence<kWidth>{}));
        }
      }
      return;
    }
    with_channel_count(static_cast<int>(canvas_.channels), [&](auto channels) {
      constexpr int kCount = channels.value;
      char* const to = target(0, y, columns_.begin);
      const int first = source_of(0), step = source_of(1) - first;
      const auto pixels = [&](int64_t x) {
        const Words words = merged(channels, [&](int i) { return row.at(first + i * step, x); });
        if constexpr (kCount == kQuad) return words;
        return shuffled_by(words, [=](int at) { return (at / kCount * kQuad + at % kCount) % 16; });
      };
      // Each piece covers the excess of the one before, and the last ones go through a buffer.
      int64_t x = 0;
      for (; (x + kWidth - kQuad) * kCount + 16 <= width * kCount; x += kWidth)
        store_pieces(to + x * kCount, kQuad * kCount, pixels(x));
      for (; x < width; x += kWidth) {
        char buffer[kVectorBytes];
        const int64_t at = smaller(x, width - kWidth);
        store_pieces(buffer, kQuad * kCount, pixels(at));
        __builtin_memcpy(to + at * kCount, buffer, kWidth * kCount);
      }
    });
  }

  [[gnu::noinline, gnu::flatten]] void write_pixels(int y, const ResultRow<Real> row) {
    const int width = columns_.size();
    const int64_t count = channels_.size(), length = width * count;
    Real* const line = line_memory_.reserve<Real>(length + (kWidth + 1) * kQuad);
    with_channel_count(static_cast<int>(count), [&](auto channels) {
      V gains[kQuad], biases[kQuad];
      int sources[kQuad];
      for (int i = 0; i < channels.value; ++i) {
        gains[i] = broadcast<V>(canvas_.epilogue.gain<Real>(channels_.begin + i));
        biases[i] = broadcast<V>(canvas_.epilogue.bias<Real>(channels_.begin + i));
        sources[i] = source_of(channels_.begin + i);
      }
      for (int x = 0; x < width; x += kWidth) {
        Quad<V> pixels{};
        TORCH_OPS_UNROLL
        for (int i = 0; i < channels.value; ++i)
          pixels.of[i] = multiply_add(row.at(sources[i], x), gains[i], biases[i]);
        store_pixels(line + x * channels, channels, pixels);
      }
    });
    char* const to = target(channels_.begin, y, columns_.begin);
    if (count == canvas_.channels) return encode(line, to, length);
    const int64_t bytes = count * element_bytes_;
    char* const encoded = encoded_memory_.reserve<char>(width * bytes);
    encode(line, encoded, length);
    copy_runs(encoded, to, {width, bytes, bytes, canvas_.channels * element_bytes_});
  }

  // Each lane's kQuad values, `step` apart. A pixel covers the excess of the one before.
  static TORCH_OPS_INLINE void store_pixels(Real* target, int step, Quad<V> pixels) {
    if constexpr (std::is_same_v<Real, float>) transpose_pieces<float>(pixels.of);
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      const auto value = [&](int i) {
        return std::is_same_v<Real, float> ? pixels.of[lane % kQuad][lane / kQuad * kQuad + i]
                                           : pixels.of[i][lane];
      };
      const Vec<Real, kQuad> pixel{value(0), value(1), value(2), value(3)};
      __builtin_memcpy(target + lane * step, &pixel, sizeof pixel);
    }
  }

  const Canvas& canvas_;
  const int64_t element_bytes_;
  const bool gives_bytes_;  // which only uint8 images do, with no gain or bias
  int64_t index_ = 0;
  Range<int> columns_{};
  Range<int64_t> channels_{};
  Bilinear<Real> bilinear_;
  Antialiased<Real> antialiased_;
  HeightResizer heights_;
  std::vector<char> border_;
  Scratch line_memory_, encoded_memory_;
};

// The rows of all the canvases are cut evenly into `tasks`.
template <class Real>
void paint_tasks(const Canvas& canvas, const std::function<Picture(int64_t)>& picture,
                 int64_t tasks, TaskQueue& queue) {
  Painter<Real> painter(canvas);
  for (int64_t task; queue.take(task);) {
    for_each_image(
        share_of(canvas.count * canvas.height, tasks, task), canvas.height,
        [&](int64_t index, Range<int> rows) { painter.paint(index, picture(index), rows); });
  }
}

}  // namespace torch_ops::resample::TORCH_OPS_ISA
