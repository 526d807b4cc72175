// Boxes stored by coordinate, so that a vector holds one coordinate of several.
// Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

#include "boxes/overlap.h"

template <class Shape>
struct BoxLanes {
  using Real = typename Shape::Value;
  using V = Vec<Real>;
  typename Shape::template With<V> box;
  V size;

  // The same box in every lane.
  static TORCH_OPS_INLINE BoxLanes of(const Shape& one, Real extra = 0) {
    BoxLanes lanes;
    TORCH_OPS_UNROLL
    for (int column = 0; column < Shape::kColumns; ++column)
      lanes.box[column] = broadcast<V>(one[column]);
    lanes.size = broadcast<V>(measure(one, extra));
    return lanes;
  }

  TORCH_OPS_INLINE void set(int lane, const Shape& one, Real extra = 0) {
    TORCH_OPS_UNROLL
    for (int column = 0; column < Shape::kColumns; ++column) box[column][lane] = one[column];
    size[lane] = measure(one, extra);
  }

  TORCH_OPS_INLINE V iou_with(const BoxLanes& other, V extra = V{}) const {
    return iou(intersection(box, other.box, extra), size, other.size);
  }
};

// Reads a range of rows into whole vectors. The lanes left over get the last box again.
template <class Shape>
TORCH_OPS_INLINE void read_boxes(const Table table, Range<int64_t> rows, BoxLanes<Shape>* lanes) {
  constexpr int kWidth = kLanes<typename Shape::Value>;
  int64_t row = rows.begin;
  if constexpr (std::is_same_v<Shape, Upright<float>>) {
    const bool plain = table.dtype == DType::kFloat32 && table.column_stride == 1;
    for (; plain && row + kWidth <= rows.end; row += kWidth, ++lanes) {
      Vec<float> corners[4];
      transpose_block<true>(static_cast<const float*>(table.data) + row * table.row_stride,
                            table.row_stride, reinterpret_cast<float*>(corners), kWidth);
      lanes->box = {{corners[0], corners[1]}, {corners[2], corners[3]}};
      lanes->size = measure(lanes->box);
    }
  }
  for (; row < rows.end; row += kWidth, ++lanes) {
    for (int lane = 0; lane < kWidth; ++lane)
      lanes->set(lane, Shape::read(table, smaller(row + lane, rows.end - 1)));
  }
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
