// Writes the output in blocks that stay in L1, every byte once. Compiled once per instruction set.

// clang-format off
#include "simd/copy.h"
#include "simd/interleave.h"
// clang-format on

namespace torch_ops::upsample::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

class BlockWriter {
 public:
  explicit BlockWriter(const Params& params)
      : x_(params.x),
        y_(params.y),
        pixel_(params.pixel_bytes),
        row_bytes_(params.row_bytes()),
        period_(x_.step.value() * pixel_),
        interleaves_(period_ > pixel_ && period_ <= 64 && 8 % pixel_ == 0 &&
                     x_.input_stride == pixel_),
        interleaver_(interleaves_ ? pixel_ : 1, interleaves_ ? x_.step.value() : 1, &kNoOffset, 1,
                     filler_) {
    for (int i = 0; i < kVectorBytes; ++i) filler_[i] = params.value.bytes[i % 16];
  }

  // A block is whole rows of a plane, or part of one row. `source` is null for a plane of fill.
  void write(const char* source, char* plane, Range<int64_t> rows, Range<int64_t> columns) const {
    char* const begin = plane + rows.begin * row_bytes_ + columns.begin * pixel_;
    char* const end = plane + (rows.end - 1) * row_bytes_ + columns.end * pixel_;
    const Range<int64_t> ys = y_.landing_on(rows), xs = x_.landing_on(columns);
    if (!source || ys.size() == 0 || xs.size() == 0) return fill(begin, 1, end - begin, 0);

    // Later stores fill in between these, which hardware prefetchers cannot follow.
    const int64_t ahead = smaller<int64_t>(end - begin, 16 << 10);
    for (int64_t at = 0; at < ahead; at += kCacheLine) prefetch_for_writing(begin, at);

    // Each row of data runs from its first pixel to its last, and one gap leads on to the next.
    source += ys.begin * y_.input_stride + xs.begin * x_.input_stride;
    char* const first = plane + y_.target(ys.begin) * row_bytes_ + x_.target(xs.begin) * pixel_;
    const int64_t count = ys.size(), gaps = xs.size() - 1, span = gaps * period_ + pixel_;
    const int64_t row_step = count > 1 ? y_.step.value() * row_bytes_ : 0;
    fill(begin, 1, first - begin, 0);
    spread(source, first, {count, gaps, y_.input_stride, row_step});
    copy_runs(source + gaps * x_.input_stride, first + gaps * period_,
              {count, pixel_, y_.input_stride, row_step});
    fill(first + span, count - 1, row_step - span, row_step);
    char* const rest = first + (count - 1) * row_step + span;
    fill(rest, 1, end - rest, 0);
  }

 private:
  static constexpr int64_t kNoOffset = 0;

  // Writes each pixel with the gap that follows it.
  void spread(const char* source, char* target, const Interleaver::Rows& rows) const {
    if (interleaves_ && rows.length * pixel_ >= kVectorBytes) {
      return interleaver_.move<true>(const_cast<char*>(source), target, rows);
    }
    if (period_ == pixel_ && x_.input_stride == pixel_) {
      return copy_runs(source, target,
                       {rows.count, rows.length * pixel_, rows.stream_stride, rows.packed_stride});
    }
    Runs outer{rows.count, pixel_, rows.stream_stride, rows.packed_stride};
    Runs inner{rows.length, pixel_, x_.input_stride, period_};
    if (outer.count > inner.count) std::swap(outer, inner);
    for (int64_t i = 0; i < outer.count;
         ++i, source += outer.source_stride, target += outer.target_stride) {
      copy_runs(source, target, inner);
      fill(target + pixel_, inner.count, period_ - pixel_, inner.target_stride);
    }
  }

  TORCH_OPS_INLINE void fill(char* target, int64_t count, int64_t bytes, int64_t stride) const {
    if (bytes <= kVectorBytes) return copy_runs(filler_, target, {count, bytes, 0, stride});
    const Words value = load<Words>(filler_);
    for (; count > 0; --count, target += stride) {
      // The output is aligned, so an aligned vector starts on a whole element.
      char* at = target + kVectorBytes - reinterpret_cast<uintptr_t>(target) % kVectorBytes;
      char* const last = target + bytes - kVectorBytes;
      store(target, value);
      for (; at < last; at += kVectorBytes) store(at, value);
      store(last, value);
    }
  }

  const Axis x_, y_;
  const int64_t pixel_, row_bytes_, period_;
  const bool interleaves_;
  char filler_[kVectorBytes];
  const Interleaver interleaver_;
};

inline void write_blocks(const Params& params, const Blocks& blocks, Range<int64_t> range) {
  const BlockWriter writer(params);
  const int64_t height = params.y.output_size.value(), width = params.x.output_size.value();
  for (int64_t block = range.begin; block < range.end; ++block) {
    int64_t plane = block;
    const int64_t column = blocks.across.take(plane) * blocks.columns,
                  row = blocks.down.take(plane) * blocks.rows;
    writer.write(params.source_plane(plane), params.output + plane * height * params.row_bytes(),
                 {row, smaller(row + blocks.rows, height)},
                 {column, smaller(column + blocks.columns, width)});
  }
}

}  // namespace torch_ops::upsample::TORCH_OPS_ISA
