// A ring of a planar map's rows, transposed so that channels are innermost. Boxes come sorted from
// top to bottom, so each row is transposed once and used while it is still in cache.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class T>
class StagedRows {
 public:
  using Real = RealFor<T>;

  // `planes` points at the first of `channels` channels of the run's image.
  StagedRows(Workspace<Real>& workspace, const BoxRun& run, const T* planes, int64_t channels)
      : workspace_(workspace),
        map_(*run.map),
        source_(planes + run.x_pixels.begin * map_.column_stride),
        left_(run.x_pixels.begin),
        width_(run.x_pixels.size()),
        planes_(channels),
        channels_(round_up<int64_t>(channels, kLanes<Real>)),
        // An odd number of cache lines keeps the rows of a bin out of each other's cache sets.
        row_stride_((ceil_div(width_ * channels_, kLineElements) | 1) * kLineElements),
        mask_(run.staged_rows - 1),
        ring_(workspace.staged.template reserve<Real>(run.staged_rows * row_stride_)) {
    workspace.staged_row_numbers.assign(run.staged_rows, -1);
  }

  // Addresses the ring by the map's own rows and columns.
  Sweep<Real> sweep() const {
    Sweep<Real> sweep{};
    sweep.source = ring_ - left_ * channels_;
    sweep.outer_stride = channels_;
    sweep.tap_stride = row_stride_;
    sweep.pixel_mask = mask_;
    return sweep;
  }

  TORCH_OPS_INLINE void require(int row) {
    if (workspace_.staged_row_numbers[row & mask_] != row) stage(row);
  }

  TORCH_OPS_INLINE void require(Range<int> rows) {
    for (int row = rows.begin; row < rows.end; ++row) require(row);
  }

  TORCH_OPS_INLINE void require(const Tap<Real>* begin, const Tap<Real>* end) {
    for (const Tap<Real>* tap = begin; tap < end; ++tap) require(tap->pixel);
  }

 private:
  static constexpr int64_t kLineElements = kCacheLine / sizeof(Real);
  static constexpr int64_t kPlanes = 16, kColumns = kCacheLine / sizeof(T);

  // Goes a cache line at a time through a few planes at a time, which hardware prefetchers follow.
  [[gnu::noinline]] void stage(int row) {
    workspace_.staged_row_numbers[row & mask_] = row;
    const T* const source = source_ + row * map_.row_stride;
    Real* const target = ring_ + (row & mask_) * row_stride_;
    // Left-over bits in the unused lanes could be subnormal, which is slow.
    for (int64_t x = 1; x <= (planes_ < channels_ ? width_ : 0); ++x) {
      store(target + x * channels_ - kLanes<Real>, Vec<Real>{});
    }
    for (int64_t channel = 0; channel < planes_; channel += kPlanes) {
      for (int64_t x = 0; x < width_; x += kColumns) {
        stage_block(source + channel * map_.channel_stride + x * map_.column_stride,
                    smaller(kPlanes, planes_ - channel), smaller(kColumns, width_ - x),
                    target + x * channels_ + channel);
      }
    }
  }

  TORCH_OPS_INLINE void stage_block(const T* source, int64_t planes, int64_t columns,
                                    Real* target) const {
    const int64_t plane_stride = map_.channel_stride, column_stride = map_.column_stride;
    for (int64_t plane = 0; plane < planes; ++plane) {
      prefetch(source + plane * plane_stride, 4 * kCacheLine);
    }
    if constexpr (std::is_same_v<T, Real>) {
      if (column_stride == 1)
        return transpose(source, plane_stride, planes, columns, target, channels_);
    }
    alignas(kCacheLine) Real block[kPlanes][kColumns];
    for (int64_t plane = 0; plane < planes; ++plane, source += plane_stride) {
      if (column_stride == 1) {
        convert(source, block[plane], columns);
      } else {
        for (int64_t x = 0; x < columns; ++x)
          block[plane][x] = load_real<Real>(source + x * column_stride);
      }
    }
    transpose(block[0], kColumns, planes, columns, target, channels_);
  }

  Workspace<Real>& workspace_;
  const FeatureMap& map_;
  const T* const source_;
  const int64_t left_, width_, planes_, channels_, row_stride_;
  const int32_t mask_;
  Real* const ring_;
};

}  // namespace torch_ops::pool::TORCH_OPS_ISA
