// Both operators take the columns a block at a time, and run every row past it.
// Compiled once per instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::overlap::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

template <class Shape, class Stored, class Real = typename Shape::Value>
void write_ious(const IouParams& params, Range<int64_t> rows, Range<int64_t> columns) {
  constexpr int kWidth = kLanes<Real>;
  BoxLanes<Shape> block[kIouColumns / kWidth];
  read_boxes(params.second, columns, block);
  const int64_t whole = columns.size() / kWidth;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto own = BoxLanes<Shape>::of(Shape::read(params.first, row));
    Stored* target =
        static_cast<Stored*>(params.output) + row * params.second.count + columns.begin;
    for (int64_t i = 0; i < whole; ++i, target += kWidth)
      store(target, __builtin_convertvector(own.iou_with(block[i]), Vec<Stored, kWidth>));
    if (const int64_t rest = columns.size() % kWidth) {
      const Vec<Real> last = own.iou_with(block[whole]);
      for (int lane = 0; lane < rest; ++lane) target[lane] = static_cast<Stored>(last[lane]);
    }
  }
}

// Anchors that are neighbours in memory are neighbours on the image too, so a block's bounds rule
// out most of the ground truth.
template <class Shape, class Real = typename Shape::Value>
class AnchorBlock {
 public:
  AnchorBlock(const MatchParams& params, const std::vector<Shape>& truths, int64_t block)
      : params_(params),
        truths_(truths),
        block_(block),
        anchors_{block * kMatchColumns, smaller((block + 1) * kMatchColumns, params.second.count)},
        vectors_(static_cast<int>(ceil_div<int64_t>(anchors_.size(), kWidth))) {
    read_boxes(params.second, anchors_, lanes_);
  }

  // Finds each anchor's best ground truth, and each ground truth's peak if `peaks` is given.
  void match(Peak<Real>* peaks) {
    for (int i = 0; i < vectors_; ++i) best_[i] = V{}, best_index_[i] = Indices{};
    const Bounds bounds = find_bounds();
    for (size_t index = 0; index < truths_.size(); ++index) {
      const Shape& box = truths_[index];
      if (!meet(box.bounds(), bounds)) continue;
      const auto truth = BoxLanes<Shape>::of(box);
      const Indices indices = Indices{} + static_cast<int32_t>(index);
      V highest{};
      for (int i = 0; i < vectors_; ++i) {
        const V overlap = truth.iou_with(lanes_[i]);
        best_index_[i] = overlap > best_[i] ? indices : best_index_[i];
        best_[i] = overlap > best_[i] ? overlap : best_[i];
        highest = overlap > highest ? overlap : highest;
      }
      if (peaks) peaks[index].include({largest_lane(highest), {block_, block_ + 1}});
    }
  }

  void write_verdicts() const {
    const MatchParams params = params_;
    for (uint64_t i = 0; i < static_cast<uint64_t>(anchors_.size()); ++i) {
      params.output[anchors_.begin + i] =
          params.verdict<Real>(best_[i / kWidth][i % kWidth], best_index_[i / kWidth][i % kWidth]);
    }
  }

  // An anchor that ties for some ground truth's peak keeps its own best match, however poor.
  void write_low_quality(const std::vector<Peak<Real>>& peaks) const {
    for (size_t index = 0; index < truths_.size(); ++index) {
      if (block_ < peaks[index].blocks.begin || block_ >= peaks[index].blocks.end) continue;
      const auto truth = BoxLanes<Shape>::of(truths_[index]);
      for (int i = 0; i < vectors_; ++i) {
        const V overlap = truth.iou_with(lanes_[i]);
        for (int lane = 0; lane < smaller<int64_t>(kWidth, anchors_.size() - i * kWidth); ++lane) {
          if (overlap[lane] == peaks[index].iou)
            params_.output[anchors_.begin + i * kWidth + lane] = best_index_[i][lane];
        }
      }
    }
  }

 private:
  using V = Vec<Real>;
  using Bounds = Aligned<Shape::kAxes, Real>;
  using Indices = decltype(V{} > V{});
  static constexpr int kWidth = kLanes<Real>, kVectors = kMatchColumns / kWidth;

  static TORCH_OPS_INLINE Real largest_lane(V values) {
    Real largest = values[0];
    TORCH_OPS_UNROLL
    for (int lane = 1; lane < kWidth; ++lane) largest = larger<Real>(largest, values[lane]);
    return largest;
  }

  // The comparisons pass over NaN.
  TORCH_OPS_INLINE Bounds find_bounds() const {
    Bounds bounds;
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < Shape::kAxes; ++axis) {
      V low = broadcast<V>(std::numeric_limits<Real>::infinity()), high = -low;
      for (int i = 0; i < vectors_; ++i) {
        const auto& own = lanes_[i].box.bounds();
        low = own.low[axis] < low ? own.low[axis] : low;
        high = own.high[axis] > high ? own.high[axis] : high;
      }
      bounds.low[axis] = -largest_lane(-low);
      bounds.high[axis] = largest_lane(high);
    }
    return bounds;
  }

  static TORCH_OPS_INLINE bool meet(const Bounds& a, const Bounds& b) {
    bool all = true;
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < Shape::kAxes; ++axis)
      all &= (a.low[axis] < b.high[axis]) & (a.high[axis] > b.low[axis]);
    return all;
  }

  const MatchParams& params_;
  const std::vector<Shape>& truths_;
  const int64_t block_;
  const Range<int64_t> anchors_;
  const int vectors_;
  BoxLanes<Shape> lanes_[kVectors];
  V best_[kVectors];
  Indices best_index_[kVectors];
};

template <class Shape, class Real = typename Shape::Value>
void match_block(const MatchParams& params, const std::vector<Shape>& truths, int64_t block,
                 Peak<Real>* peaks) {
  AnchorBlock<Shape> anchors(params, truths, block);
  anchors.match(peaks);
  anchors.write_verdicts();
}

template <class Shape, class Real = typename Shape::Value>
void revisit_block(const MatchParams& params, const std::vector<Shape>& truths, int64_t block,
                   const std::vector<Peak<Real>>& peaks) {
  AnchorBlock<Shape> anchors(params, truths, block);
  anchors.match(nullptr);
  anchors.write_low_quality(peaks);
}

}  // namespace torch_ops::overlap::TORCH_OPS_ISA
