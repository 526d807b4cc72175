// Fills one row of the staging ring. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

inline constexpr int64_t kStagedPlanes = 16;

template <class T>
inline constexpr int64_t kStagedColumns = kCacheLine / sizeof(T);

template <class T, class Real>
TORCH_OPS_INLINE void stage_block(const T* source, const Pixels& map, int64_t planes,
                                  int64_t columns, Real* target, int64_t stride) {
  const int64_t plane_stride = map.channel_stride, column_stride = map.column_stride;
  for (int64_t plane = 0; plane < planes; ++plane) {
    prefetch(source + plane * plane_stride, 4 * kCacheLine);
  }
  if constexpr (std::is_same_v<T, Real>) {
    if (column_stride == 1) return transpose(source, plane_stride, planes, columns, target, stride);
  }
  alignas(kCacheLine) Real block[kStagedPlanes][kStagedColumns<T>];
  for (int64_t plane = 0; plane < planes; ++plane, source += plane_stride) {
    if (column_stride == 1) {
      convert(source, block[plane], columns);
    } else {
      for (int64_t x = 0; x < columns; ++x)
        block[plane][x] = load_real<Real>(source + x * column_stride);
    }
  }
  transpose(block[0], kStagedColumns<T>, planes, columns, target, stride);
}

// Goes a cache line at a time through a few planes at a time, which hardware prefetchers follow.
template <class T, class Real = RealFor<T>>
void stage_row(const RowToStage& wanted, int row, Real* target) {
  const auto [map, planes, columns, stride] = wanted;
  const int64_t width = columns.size();
  const T* const source =
      static_cast<const T*>(map.data) + row * map.row_stride + columns.begin * map.column_stride;
  // Left-over bits in the unused lanes could be subnormal, which is slow.
  for (int64_t x = 1; x <= (planes < stride ? width : 0); ++x) {
    store(target + x * stride - kLanes<Real>, Vec<Real>{});
  }
  for (int64_t plane = 0; plane < planes; plane += kStagedPlanes) {
    for (int64_t x = 0; x < width; x += kStagedColumns<T>) {
      stage_block(source + plane * map.channel_stride + x * map.column_stride, map,
                  smaller(kStagedPlanes, planes - plane), smaller(kStagedColumns<T>, width - x),
                  target + x * stride + plane, stride);
    }
  }
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
