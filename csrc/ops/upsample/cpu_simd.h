// Fills a block of the output, and puts the pixels in while it is still in cache. So memory sees
// each byte once, in rising order. Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "simd/interleave.h"
// clang-format on

namespace torch_ops::upsample::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

class BlockWriter {
 public:
  explicit BlockWriter(const Params& params)
      : params_(params),
        pixel_(params.pixel_bytes),
        period_(params.x.step.value() * pixel_),
        dense_(params.x.input_stride == pixel_),
        interleaves_(dense_ && period_ > pixel_ && period_ <= 8 && 8 % pixel_ == 0),
        interleaver_(interleaves_ ? pixel_ : 1, interleaves_ ? params.x.step.value() : 1,
                     &kNoOffset, 1, filler_) {
    for (int i = 0; i < kVectorBytes; ++i) filler_[i] = params.value.bytes[i % 16];
    one_byte_ = std::equal(filler_, filler_ + 15, filler_ + 1);
    for (const SpreadAxis& axis : params.outer) has_gaps_ |= !axis.is_unchanged();
  }

  // A block is whole planes, whole rows of one plane, or part of one row.
  void write(Range<int64_t> planes, Range<int64_t> rows, Range<int64_t> columns) const {
    const SpreadAxis &x = params_.x, &y = params_.y;
    const int64_t row_bytes = params_.row_bytes(), plane_bytes = y.output_size.value() * row_bytes;
    const auto at = [&](int64_t plane, int64_t row, int64_t column) {
      return params_.output + plane * plane_bytes + row * row_bytes + column * pixel_;
    };
    const Range<int64_t> ys = y.landing_on(rows), xs = x.landing_on(columns);
    if (has_gaps_ || ys.size() < rows.size() || xs.size() < columns.size()) {
      fill(at(planes.begin, rows.begin, columns.begin),
           at(planes.end - 1, rows.end - 1, columns.end));
    }
    if (ys.size() == 0 || xs.size() == 0) return;

    const Interleaver::Rows shape{ys.size(), xs.size(), y.input_stride,
                                  ys.size() > 1 ? y.step.value() * row_bytes : 0};
    // Finding a plane can cost more than its pixels, so they come in runs that lie evenly apart.
    const SpreadAxis& next = params_.outer[2];
    for (int64_t plane = planes.begin, count = 1; plane < planes.end; plane += count) {
      if (int64_t rest = plane; next.is_unchanged())
        count = smaller(planes.end - plane, next.input_size - next.output_size.take(rest));
      const char* source = params_.source_plane(plane);
      if (!source) continue;
      source += ys.begin * y.input_stride + xs.begin * x.input_stride;
      char* const target = at(plane, y.target(ys.begin), x.target(xs.begin));
      if (count >= 4 && xs.size() * pixel_ <= kVectorBytes && 4 * count >= ys.size() * xs.size()) {
        across_planes(source, target, shape, {count, pixel_, next.input_stride, plane_bytes});
      } else {
        for (int64_t i = 0; i < count; ++i)
          spread(source + i * next.input_stride, target + i * plane_bytes, shape);
      }
    }
  }

 private:
  static constexpr int64_t kNoOffset = 0;

  // Where rows are too short for vectors, each pixel is copied for all the planes in turn.
  TORCH_OPS_INLINE void across_planes(const char* source, char* target, Interleaver::Rows rows,
                                      Runs runs) const {
    if (runs.source_stride == pixel_ && runs.target_stride == pixel_)
      runs = {1, runs.count * pixel_, 0, 0};
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < rows.length; ++column) {
        copy_runs(source + row * rows.stream_stride + column * params_.x.input_stride,
                  target + row * rows.packed_stride + column * period_, runs);
      }
    }
  }

  TORCH_OPS_INLINE void spread(const char* source, char* target, Interleaver::Rows rows) const {
    if (dense_ && period_ == pixel_) {
      return copy_runs(source, target,
                       {rows.count, rows.length * pixel_, rows.stream_stride, rows.packed_stride});
    }
    // It writes each pixel with the gap after it, which the last pixel may lack.
    if (const int64_t gaps = rows.length - 1; interleaves_ && gaps * pixel_ >= kVectorBytes) {
      interleaver_.move<true>(const_cast<char*>(source), target,
                              {rows.count, gaps, rows.stream_stride, rows.packed_stride});
      source += gaps * pixel_;
      target += gaps * period_;
      rows.length = 1;
    }
    Runs outer{rows.count, pixel_, rows.stream_stride, rows.packed_stride};
    Runs inner{rows.length, pixel_, params_.x.input_stride, period_};
    if (inner.count < 4) std::swap(outer, inner);
    with_chunk(pixel_, [&](auto chunk) {
      for (int64_t left = outer.count; left > 0; --left) {
        copy_chunks<chunk.value>(source, target, inner);
        source += outer.source_stride;
        target += outer.target_stride;
      }
    });
  }

  TORCH_OPS_INLINE void fill(char* begin, char* end) const {
    // memset can claim whole cache lines without reading them first.
    if (one_byte_) return std::fill(begin, end, filler_[0]);
    if (end - begin <= kVectorBytes) return copy_runs(filler_, begin, {1, end - begin, 0, 0});
    const Words value = load<Words>(filler_);
    // The output is aligned, so an aligned vector starts on a whole element.
    char* at = begin + kVectorBytes - reinterpret_cast<uintptr_t>(begin) % kVectorBytes;
    char* const last = end - kVectorBytes;
    store(begin, value);
    for (; at < last; at += kVectorBytes) store(at, value);
    store(last, value);
  }

  const Params& params_;
  const int64_t pixel_, period_;
  const bool dense_, interleaves_;
  bool one_byte_, has_gaps_ = false;  // between planes
  char filler_[kVectorBytes];
  const Interleaver interleaver_;
};

[[gnu::flatten]] inline void write_blocks(const Params& params, const Blocks& blocks,
                                          Range<int64_t> range) {
  const BlockWriter writer(params);
  const auto part = [](int64_t index, int64_t step, int64_t size) {
    return Range<int64_t>{index * step, smaller((index + 1) * step, size)};
  };
  for (int64_t block = range.begin; block < range.end; ++block) {
    int64_t rest = block;
    const int64_t column = blocks.across.take(rest), row = blocks.down.take(rest);
    writer.write(part(rest, blocks.planes, params.planes),
                 part(row, blocks.rows, params.y.output_size.value()),
                 part(column, blocks.columns, params.x.output_size.value()));
  }
}

}  // namespace torch_ops::upsample::TORCH_OPS_ISA
