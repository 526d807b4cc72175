// Writes the canvas a row at a time: border, normalised image, border.
// Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "pool/resample/gather_simd.h"
#include "pool/resample/lines_simd.h"
#include "pool/resample/antialias_simd.h"
#include "pool/resample/bilinear_simd.h"
// clang-format on

namespace torch_ops::batch::TORCH_OPS_ISA {

using namespace resample::TORCH_OPS_ISA;

template <class Real>
class Painter {
 public:
  explicit Painter(const Params& params) : params_(params) {
    pool::with_output_type(params.epilogue.dtype,
                           [&](auto element) { element_bytes_ = sizeof element; });
  }

  void paint(int64_t index, const Placed& placed, Range<int> rows) {
    index_ = index;
    columns_ = placed.columns;
    const Range<int> inside{clamped(placed.rows.begin, rows.begin, rows.end),
                            clamped(placed.rows.end, rows.begin, rows.end)};
    const resample::Axis<Real> y(placed.image.height, placed.rows.size()),
        x(placed.image.width, columns_.size());
    const bool widens_filter = params_.antialias && placed.shrinks();
    const int64_t together = params_.channels_last || placed.image.channel_stride == 1 ? kQuad : 1;

    for (int64_t first = 0; first < params_.channels; first += together) {
      const int channels = static_cast<int>(smaller(together, params_.channels - first));
      select_channels(first, channels);
      resample::Image image = placed.image;
      with_source_type<Real>(
          image.dtype, [&](auto element) { image.data = image.row<decltype(element)>(first, 0); });
      if (inside.size() > 0 && widens_filter)
        antialiased_.begin(image, channels, y, x, inside.end - placed.rows.begin);
      if (inside.size() > 0 && !widens_filter)
        bilinear_.begin(image, channels, y, x, {0, x.target}, params_.antialias);

      for (int row = rows.begin; row < rows.end; ++row) {
        if (row < inside.begin || row >= inside.end) {
          write_border(row, {0, params_.width});
          continue;
        }
        const int within = row - placed.rows.begin;
        write_border(row, {0, columns_.begin});
        write_window(row, widens_filter ? antialiased_.row(within) : bilinear_.row(within));
        write_border(row, {columns_.end, params_.width});
      }
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWidth = kLanes<Real>;

  // The result's channels that the source's `first` and those after it become.
  void select_channels(int64_t first, int count) {
    const int64_t one_end = params_.counterpart(first),
                  other_end = params_.counterpart(first + count - 1);
    channels_ = {smaller(one_end, other_end), larger(one_end, other_end) + 1};
  }

  // Which of a ResultRow's channels this one of the result is.
  TORCH_OPS_INLINE int source_of(int64_t channel) const {
    return static_cast<int>(params_.flips_channels ? channels_.end - 1 - channel
                                                   : channel - channels_.begin);
  }

  TORCH_OPS_INLINE char* target(int64_t channel, int y, int x) const {
    return static_cast<char*>(params_.output) +
           params_.index(index_, channel, y, x) * element_bytes_;
  }

  [[gnu::noinline]] void encode(const Real* values, char* target, int64_t count) const {
    pool::with_output_type(params_.epilogue.dtype, [&](auto element) {
      convert(values, reinterpret_cast<decltype(element)*>(target), count);
    });
  }

  // One row of border for every channel, laid out as in the result.
  void make_border() {
    const int64_t width = params_.width, channels = params_.channels;
    const int64_t step = params_.channels_last ? channels : 1;
    std::vector<Real> values(width * channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Real* const first = values.data() + channel * (params_.channels_last ? 1 : width);
      const auto value = static_cast<Real>(params_.border(channel));
      for (int64_t x = 0; x < width; ++x) first[x * step] = value;
    }
    border_.resize(values.size() * element_bytes_);
    encode(values.data(), border_.data(), values.size());
  }

  void write_border(int y, Range<int> columns) {
    if (columns.size() == 0) return;
    if (border_.empty()) make_border();
    const int64_t bytes = columns.size() * element_bytes_;
    if (params_.channels_last) {
      if (channels_.begin > 0) return;
      return copy_runs(border_.data(), target(0, y, columns.begin),
                       {1, bytes * params_.channels, 0, 0});
    }
    const int64_t row_bytes = params_.width * element_bytes_;
    copy_runs(border_.data() + channels_.begin * row_bytes,
              target(channels_.begin, y, columns.begin),
              {channels_.size(), bytes, row_bytes, row_bytes * params_.height});
  }

  [[gnu::noinline]] void write_window(int y, const ResultRow<Real> row) {
    if (params_.channels_last) return write_pixels(y, row);
    const int width = columns_.size();
    constexpr DType kReal = sizeof(Real) == 8 ? DType::kFloat64 : DType::kFloat32;
    const bool is_direct = params_.epilogue.dtype == kReal && width >= kWidth;
    for (int64_t channel = channels_.begin; channel < channels_.end; ++channel) {
      char* const to = target(channel, y, columns_.begin);
      Real* const line =
          is_direct ? reinterpret_cast<Real*>(to) : line_memory_.reserve<Real>(width + kWidth);
      const V gain = broadcast<V>(params_.epilogue.gain<Real>(channel)),
              bias = broadcast<V>(params_.epilogue.bias<Real>(channel));
      const int source = source_of(channel), last = larger(width - kWidth, 0);
      for (int64_t x = 0; x < last; x += kWidth)
        store(line + x, multiply_add(row.at(source, x), gain, bias));
      store(line + last, multiply_add(row.at(source, last), gain, bias));
      if (!is_direct) encode(line, to, width);
    }
  }

  [[gnu::noinline, gnu::flatten]] void write_pixels(int y, const ResultRow<Real> row) {
    const int width = columns_.size();
    const int64_t count = channels_.size(), length = width * count;
    Real* const line = line_memory_.reserve<Real>(length + (kWidth + 1) * kQuad);
    with_channel_count(static_cast<int>(count), [&](auto channels) {
      V gains[kQuad], biases[kQuad];
      int sources[kQuad];
      for (int i = 0; i < channels.value; ++i) {
        gains[i] = broadcast<V>(params_.epilogue.gain<Real>(channels_.begin + i));
        biases[i] = broadcast<V>(params_.epilogue.bias<Real>(channels_.begin + i));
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
    if (count == params_.channels) return encode(line, to, length);
    const int64_t bytes = count * element_bytes_;
    char* const encoded = encoded_memory_.reserve<char>(width * bytes);
    encode(line, encoded, length);
    copy_runs(encoded, to, {width, bytes, bytes, params_.channels * element_bytes_});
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

  const Params& params_;
  int64_t element_bytes_ = 0, index_ = 0;
  Range<int> columns_{};
  Range<int64_t> channels_{};
  Bilinear<Real> bilinear_;
  Antialiased<Real> antialiased_;
  std::vector<char> border_;
  Scratch line_memory_, encoded_memory_;
};

// The rows of all the canvases are cut evenly into `tasks`.
template <class Real>
void paint_tasks(const Params& params, const std::vector<Placed>& images, int64_t tasks,
                 TaskQueue& queue) {
  Painter<Real> painter(params);
  const int64_t rows = params.count * params.height;
  for (int64_t task; queue.take(task);) {
    for_each_image(share_of(rows, tasks, task), params.height, [&](int64_t index, Range<int> part) {
      const Placed placed = images.size() > 1 ? images[index] : params.in_batch(images[0], index);
      if (part.begin == 0) placed.write_window(params.placements + 4 * index);
      painter.paint(index, placed, part);
    });
  }
}

}  // namespace torch_ops::batch::TORCH_OPS_ISA
