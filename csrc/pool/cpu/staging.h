// A ring of a planar map's rows, transposed so that channels are innermost. Boxes come sorted from
// top to bottom, so each row is transposed once and used while it is still in cache.
#pragma once

#include "core/prefetch.h"
#include "pool/cpu/pixels.h"
#include "pool/cpu/workspace.h"

namespace torch_ops::pool {

// Some columns of one row of `planes`, which go to [column][stride] values.
struct RowToStage {
  Pixels planes;
  int64_t channels;
  Range<int> columns;
  int64_t stride;
};

template <class Real>
using StageRow = void (*)(const RowToStage& source, int row, Real* target);

template <class Real>
StageRow<Real> row_stager(DType type);

template <class Real>
class StagedRows {
 public:
  StagedRows(Workspace<Real>& workspace, const Params& params, const BoxRun& run,
             Range<int64_t> channels, int64_t lanes)
      : numbers_(workspace.staged_row_numbers),
        source_{pixels_of(*run.map, bytes_of(params.dtype), run.image, channels.begin),
                channels.size(), run.x_pixels, round_up(channels.size(), lanes)},
        stage_(row_stager<Real>(params.dtype)),
        // An odd number of cache lines keeps the rows of a bin out of each other's cache sets.
        row_stride_((ceil_div(run.x_pixels.size() * source_.stride, kLineElements) | 1) *
                    kLineElements),
        mask_(run.staged_rows - 1),
        ring_(workspace.staged.template reserve<Real>(run.staged_rows * row_stride_)) {
    numbers_.assign(run.staged_rows, -1);
  }

  // Addresses the ring by the map's own rows and columns. Its channels are padded to whole vectors.
  Pixels pixels() const {
    return {ring_ - source_.columns.begin * source_.stride, 1, row_stride_, source_.stride, mask_};
  }

  TORCH_OPS_INLINE void require(Range<int> rows) {
    for (int row = rows.begin; row < rows.end; ++row) require(row);
  }

  // Only the rows of these taps, which lie within `rows`.
  TORCH_OPS_INLINE void require(Range<int> rows, Range<Tap<Real>*> taps) {
    if (rows.begin >= held_.begin && rows.end <= held_.end) return;
    for (const Tap<Real>* tap = taps.begin; tap < taps.end; ++tap) require(tap->pixel);
    held_ = {rows.begin, rows.begin};
    while (held_.begin > 0 && holds(held_.begin - 1)) --held_.begin;
    while (holds(held_.end)) ++held_.end;
  }

 private:
  static constexpr int64_t kLineElements = kCacheLine / sizeof(Real);

  TORCH_OPS_INLINE bool holds(int row) const { return numbers_[row & mask_] == row; }

  TORCH_OPS_INLINE void require(int row) {
    if (holds(row)) return;
    numbers_[row & mask_] = row;
    stage_(source_, row, ring_ + (row & mask_) * row_stride_);
  }

  std::vector<int32_t>& numbers_;
  Range<int> held_{0, 0};  // some consecutive rows that are in the ring
  const RowToStage source_;
  const StageRow<Real> stage_;
  const int64_t row_stride_;
  const int32_t mask_;
  Real* const ring_;
};

}  // namespace torch_ops::pool
