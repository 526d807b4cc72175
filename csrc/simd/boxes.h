// Boxes stored by coordinate, so that a vector holds one coordinate of several.
// Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

#include "core/iou.h"

template <class Real>
struct BoxLanes {
  using V = Vec<Real>;
  Box<V> box;
  V area;

  // The same box in every lane.
  static TORCH_OPS_INLINE BoxLanes of(const Box<Real>& one, Real extra = 0) {
    return {
        {broadcast<V>(one.x1), broadcast<V>(one.y1), broadcast<V>(one.x2), broadcast<V>(one.y2)},
        broadcast<V>(TORCH_OPS_ISA::area(one, extra))};
  }

  TORCH_OPS_INLINE void set(int lane, const Box<Real>& one, Real extra = 0) {
    box.x1[lane] = one.x1;
    box.y1[lane] = one.y1;
    box.x2[lane] = one.x2;
    box.y2[lane] = one.y2;
    area[lane] = TORCH_OPS_ISA::area(one, extra);
  }

  TORCH_OPS_INLINE V iou_with(const BoxLanes& other, V extra = V{}) const {
    return iou(intersection(box, other.box, extra), area, other.area);
  }
};

// Reads a range of rows into whole vectors. The lanes left over get the last box again.
template <class Real>
TORCH_OPS_INLINE void read_boxes(const Numbers table, Range<int64_t> rows, BoxLanes<Real>* lanes) {
  constexpr int kWidth = kLanes<Real>;
  int64_t row = rows.begin;
  if constexpr (std::is_same_v<Real, float>) {
    const bool plain = table.dtype == DType::kFloat32 && table.column_stride == 1;
    for (; plain && row + kWidth <= rows.end; row += kWidth, ++lanes) {
      Vec<float> corners[4];
      transpose_block<true>(static_cast<const float*>(table.data) + row * table.row_stride,
                            table.row_stride, reinterpret_cast<float*>(corners), kWidth);
      lanes->box = {corners[0], corners[1], corners[2], corners[3]};
      lanes->area = area(lanes->box);
    }
  }
  for (; row < rows.end; row += kWidth, ++lanes) {
    for (int lane = 0; lane < kWidth; ++lane)
      lanes->set(lane, table.box<Real>(smaller(row + lane, rows.end - 1)));
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
