// Moves finished bins from a tile in cache to the output, in its type and layout.
#pragma once

#include "core/pages.h"
#include "core/prefetch.h"
#include "core/scratch.h"
#include "pool/cpu/pixels.h"

namespace torch_ops::pool {

// The part of the output that a tile holds.
struct Patch {
  int64_t box;
  Range<int64_t> channels;
  Range<int> rows;
};

// A patch in memory. Its columns are channels if the output is channels_last, and else bins.
struct Matrix {
  void* data;
  int64_t rows, columns, stride;
};

template <class Real>
class Output {
 public:
  Output(const Params& params, Scratch& spare);
  Output(const Output&) = delete;
  ~Output();

  // The tile is [bin][channel] if `interleaved`, else [channel][bin]; `stride` is its row stride.
  // Its memory must reach to a whole number of vectors' worth of rows, and it may be changed.
  void write(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const;
  void fill(const Patch& patch, Real value) const;

  // Whether values need no epilogue, so that a kernel may store them in the output itself.
  bool takes_reals() const { return takes_reals_; }
  // Whether it is too large to stay in cache, and so is best written around it.
  bool is_streamed() const { return is_streamed_; }

  TORCH_OPS_INLINE Matrix matrix(const Patch& patch) const {
    const Destination& output = params_.output;
    const int64_t first_bin = int64_t{patch.rows.begin} * output.width;
    const int64_t bins = int64_t{patch.rows.size()} * output.width;
    void* const data = static_cast<char*>(output.data) +
                       output.index(patch.box, patch.channels.begin, first_bin) * element_bytes_;
    if (output.channels_last) return {data, bins, patch.channels.size(), output.bin_stride};
    return {data, patch.channels.size(), bins, output.channel_stride};
  }

  // Fetches the patch's memory while its values are computed, if that memory is one run.
  TORCH_OPS_INLINE Prefetcher prefetcher(const Patch& patch) const {
    const Matrix target = matrix(patch);
    if (is_streamed_ || target.stride != target.columns) return {};
    return {target.data, static_cast<size_t>(target.rows * target.columns * element_bytes_)};
  }

 private:
  void normalise(const Patch& patch, Real* tile, int64_t stride, bool interleaved) const;

  const Params& params_;
  Scratch& spare_;
  const int64_t element_bytes_;
  const bool takes_reals_, is_streamed_;
  // Of the active instruction set.
  void (*scale_)(Real* values, int64_t count, int64_t stride, Real gain, Real bias);
  void (*copy_)(Real* rows, int64_t stride, const Matrix& target, bool streaming);
  void (*copy_transposed_)(const Real* tile, int64_t stride, Matrix target, bool streaming,
                           Scratch& spare);
  void (*fill_)(const Matrix& target, Real value);
};

}  // namespace torch_ops::pool
