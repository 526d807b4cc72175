// Boxes stored by coordinate, so that a vector holds one coordinate of several, and the IoUs of one
// box with many such. Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

#include "boxes/overlap.h"

// What comparing vectors gives: all bits set in the lanes where it holds.
template <class Real>
using Mask = decltype(Vec<Real>{} > Vec<Real>{});

template <class Real>
using Bits = Vec<std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>>;

template <class Shape>
struct BoundsLanes {
  using Real = typename Shape::Value;
  using V = Vec<Real>;
  Aligned<Shape::kAxes, V> bounds;
  V size;

  // The same box in every lane.
  static TORCH_OPS_INLINE BoundsLanes of(const Shape& one, Real extra = 0) {
    BoundsLanes lanes;
    TORCH_OPS_UNROLL
    for (int column = 0; column < 2 * Shape::kAxes; ++column)
      lanes.bounds[column] = broadcast<V>(one.bounds()[column]);
    lanes.size = broadcast<V>(measure(one, extra));
    return lanes;
  }

  TORCH_OPS_INLINE void set(int lane, const Shape& one, Real extra = 0) {
    TORCH_OPS_UNROLL
    for (int column = 0; column < 2 * Shape::kAxes; ++column)
      bounds[column][lane] = one.bounds()[column];
    size[lane] = measure(one, extra);
  }

  TORCH_OPS_INLINE Aligned<Shape::kAxes, Real> box(int lane) const {
    Aligned<Shape::kAxes, Real> one;
    for (int column = 0; column < 2 * Shape::kAxes; ++column) one[column] = bounds[column][lane];
    return one;
  }
};

template <class Shape>
struct RotatedLanes : BoundsLanes<Shape> {
  using Real = typename Shape::Value;
  Frame<double> frames[kLanes<Real>];

  TORCH_OPS_INLINE void set(int lane, const Shape& one, Real = 0) {
    BoundsLanes<Shape>::set(lane, one);
    frames[lane] = one.frame;
  }
};

template <class Shape>
using BoxLanes = std::conditional_t<kIsRotated<Shape>, RotatedLanes<Shape>, BoundsLanes<Shape>>;

// Every fourth box, one to a piece.
template <int kPieces, size_t... kLane>
TORCH_OPS_INLINE Vec<float, 4 * kPieces> every_fourth(const Upright<float>* const* boxes,
                                                      std::index_sequence<kLane...>) {
  if constexpr (kPieces == 1) {
    return load<Vec<float, 4>>(*boxes);
  } else {
    constexpr auto kHalf = std::make_index_sequence<2 * kPieces>{};
    return __builtin_shufflevector(every_fourth<kPieces / 2>(boxes, kHalf),
                                   every_fourth<kPieces / 2>(boxes + 2 * kPieces, kHalf), kLane...);
  }
}

template <class Shape, class Real>
TORCH_OPS_INLINE void gather_boxes(const Shape* const* boxes, Real extra, BoxLanes<Shape>& lanes) {
  if constexpr (std::is_same_v<Shape, Upright<float>>) {
    Vec<float> columns[4];
    TORCH_OPS_UNROLL
    for (int i = 0; i < 4; ++i)
      columns[i] =
          every_fourth<kVectorBytes / 16>(boxes + i, std::make_index_sequence<kLanes<float>>{});
    transpose_pieces<float>(columns);
    TORCH_OPS_UNROLL
    for (int column = 0; column < 4; ++column) lanes.bounds[column] = columns[column];
    lanes.size = measure(lanes.bounds, broadcast<Vec<float>>(extra));
  } else {
    for (int lane = 0; lane < kLanes<Real>; ++lane) lanes.set(lane, *boxes[lane], extra);
  }
}

// Reads a range of rows into whole vectors. The lanes left over get the last box again.
template <class Shape>
[[gnu::noinline]] void read_boxes(const BoxTable table, Range<int64_t> rows,
                                  BoxLanes<Shape>* lanes) {
  using Real = typename Shape::Value;
  constexpr int kWidth = kLanes<Real>;
  int64_t row = rows.begin;
  if constexpr (!kIsRotated<Shape> && std::is_same_v<Real, float>) {
    const bool plain = table.dtype == DType::kFloat32 && table.column_stride == 1;
    for (; plain && row + kWidth <= rows.end; row += kWidth, ++lanes) {
      const float* const source = static_cast<const float*>(table.data) + row * table.row_stride;
      Vec<float> columns[Shape::kColumns];
      // Four columns at a time. The two blocks of six overlap.
      TORCH_OPS_UNROLL
      for (int first = 0; first + 4 <= Shape::kColumns; first += 2) {
        transpose_block<true>(source + first, table.row_stride,
                              reinterpret_cast<float*>(columns + first), kWidth);
      }
      TORCH_OPS_UNROLL
      for (int column = 0; column < Shape::kColumns; ++column)
        lanes->bounds[column] = columns[column];
      make_corners(lanes->bounds, table.format);
      lanes->size = measure(lanes->bounds);
    }
  }
  for (; row < rows.end; row += kWidth, ++lanes) {
    Shape box{};
    for (int lane = 0; lane < kWidth; ++lane) {
      if (row + lane < rows.end) box = read_box<Shape>(table, row + lane);
      lanes->set(lane, box);
    }
  }
}

template <size_t... kLane>
TORCH_OPS_INLINE Vec<double> gather_field(const Frame<double>* const* frames, int field,
                                          std::index_sequence<kLane...>) {
  return Vec<double>{(*frames[kLane])[field]...};
}

// Both arrays go on to a whole number of vectors.
[[gnu::noinline, gnu::flatten]] inline void rotated_ious(const Frame<double>& own,
                                                         const Frame<double>** others, int count,
                                                         double* ious) {
  using V = Vec<double>;
  constexpr int kWidth = kLanes<double>;
  for (int lane = 0; lane < kWidth; ++lane) others[count + lane] = &own;
  for (int i = 0; i < count; i += kWidth) {
    Frame<V> a, b;
    TORCH_OPS_UNROLL
    for (int field = 0; field < Frame<V>::kFields; ++field) {
      a[field] = broadcast<V>(own[field]);
      b[field] = gather_field(others + i, field, std::make_index_sequence<kWidth>{});
    }
    store(ious + i, iou(a, b));
  }
}

// One box, to be compared with many. Where an IoU is not at least `floor`, it may give 0 instead.
template <class Shape, class Real = typename Shape::Value>
class Probe {
 public:
  using V = Vec<Real>;

  TORCH_OPS_INLINE explicit Probe(const Shape& box, Real floor = 0, Real extra = 0)
      : box_(box),
        own_(BoundsLanes<Shape>::of(box, extra)),
        floor_(broadcast<V>(floor)),
        extra_(broadcast<V>(extra)) {}

  // Calls take(i, IoUs with vectors[i]) for each i in turn. A vector is a BoxLanes, or extends it.
  // The lanes in ignored(i) may get 0.
  template <class Lanes, class Take, class Ignored>
  TORCH_OPS_INLINE void compare(const Lanes* vectors, Range<size_t> range, Take take,
                                Ignored ignored) const {
    if constexpr (kIsRotated<Shape>) {
      for (size_t first = range.begin; first < range.end; first += kBatch) {
        const auto count = static_cast<int>(smaller<size_t>(range.end - first, kBatch));
        V ious[kBatch];
        Marks hopeful{}, bit = Marks{} + 1;
        for (int i = 0; i < count; ++i, bit += bit) {
          const Lanes& other = vectors[first + i];
          const V hope = promise<Real>(own_.bounds, other.bounds, own_.size, other.size, floor_);
          hopeful |= (Marks)((hope > V{}) & ~ignored(first + i)) & bit;
          ious[i] = V{};
        }
        refine(vectors + first, hopeful, ious);
        for (int i = 0; i < count; ++i) take(first + i, ious[i]);
      }
    } else {
      const V zero = extra_ - extra_;
      for (size_t i = range.begin; i < range.end; ++i) {
        const V shared = intersection(own_.bounds, vectors[i].bounds, extra_, zero);
        take(i, iou(shared, own_.size, vectors[i].size));
      }
    }
  }

  template <class Lanes, class Take>
  TORCH_OPS_INLINE void compare(const Lanes* vectors, Range<size_t> range, Take take) const {
    compare(vectors, range, take, IgnoresNone{});
  }

 private:
  // Bit i of a lane stands for that lane of vector i of a batch.
  using Marks = Bits<Real>;
  static constexpr int kWidth = kLanes<Real>, kBatch = 32;

  struct IgnoresNone {
    TORCH_OPS_INLINE Mask<Real> operator()(size_t) const { return Mask<Real>{}; }
  };

  // Few pairs need their polygons, so those are gathered into full vectors.
  template <class Lanes>
  TORCH_OPS_INLINE void refine(const Lanes* vectors, Marks hopeful, V* ious) const {
    constexpr int kRoom = kBatch * kWidth + kLanes<double>;
    const Frame<double>* frames[kRoom];
    uint16_t places[kRoom];
    int count = 0;
    for (unsigned word = 0; word < kLanes<uint64_t>; ++word) {
      for (uint64_t bits = ((Vec<uint64_t>)hopeful)[word]; bits; bits &= bits - 1, ++count) {
        const unsigned position = 64 * word + __builtin_ctzll(bits);
        const unsigned vector = position % kBatch, lane = position / (8 * sizeof(Real));
        frames[count] = &vectors[vector].frames[lane];
        places[count] = static_cast<uint16_t>(vector * kWidth + lane);
      }
    }
    if (count == 0) return;
    double exact[kRoom];
    rotated_ious(box_.frame, frames, count, exact);
    for (int i = 0; i < count; ++i)
      store(reinterpret_cast<Real*>(ious) + places[i], static_cast<Real>(exact[i]));
  }

  const Shape box_;
  const BoundsLanes<Shape> own_;
  const V floor_, extra_;
};

}  // namespace torch_ops::simd::TORCH_OPS_ISA
