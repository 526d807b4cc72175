// Both operators take the columns a block at a time, and run every row past it.
// Compiled once per instruction set.

#include "simd/boxes.h"

namespace torch_ops::overlap::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

template <class Real, class Stored>
void write_ious(const IouParams& params, Range<int64_t> rows, Range<int64_t> columns) {
  constexpr int kWidth = kLanes<Real>;
  BoxLanes<Real> block[kIouColumns / kWidth];
  read_boxes(params.columns, columns, block);
  const int64_t whole = columns.size() / kWidth;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto own = BoxLanes<Real>::of(params.rows.box<Real>(row));
    Stored* target =
        static_cast<Stored*>(params.output) + row * params.columns.rows + columns.begin;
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
template <class Real>
class AnchorBlock {
 public:
  AnchorBlock(const MatchParams& params, const std::vector<Box<Real>>& truths, int64_t block)
      : params_(params),
        truths_(truths),
        block_(block),
        anchors_{block * kMatchColumns, smaller((block + 1) * kMatchColumns, params.columns.rows)},
        vectors_(static_cast<int>(ceil_div<int64_t>(anchors_.size(), kWidth))) {
    read_boxes(params.columns, anchors_, lanes_);
  }

  // Finds each anchor's best ground truth, and each ground truth's peak if `peaks` is given.
  void match(Peak<Real>* peaks) {
    for (int i = 0; i < vectors_; ++i) best_[i] = V{}, best_index_[i] = Indices{};
    const Box<Real> bounds = find_bounds();
    for (size_t index = 0; index < truths_.size(); ++index) {
      const Box<Real>& box = truths_[index];
      if (!((box.x1 < bounds.x2) & (box.x2 > bounds.x1) & (box.y1 < bounds.y2) &
            (box.y2 > bounds.y1)))
        continue;
      const auto truth = BoxLanes<Real>::of(box);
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
      const auto truth = BoxLanes<Real>::of(truths_[index]);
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
  using Indices = decltype(V{} > V{});
  static constexpr int kWidth = kLanes<Real>, kVectors = kMatchColumns / kWidth;

  static TORCH_OPS_INLINE Real largest_lane(V values) {
    Real largest = values[0];
    TORCH_OPS_UNROLL
    for (int lane = 1; lane < kWidth; ++lane) largest = larger<Real>(largest, values[lane]);
    return largest;
  }

  // The comparisons pass over NaN.
  TORCH_OPS_INLINE Box<Real> find_bounds() const {
    const V far = broadcast<V>(std::numeric_limits<Real>::infinity());
    Box<V> all{far, far, -far, -far};
    for (int i = 0; i < vectors_; ++i) {
      const Box<V>& box = lanes_[i].box;
      all = {box.x1 < all.x1 ? box.x1 : all.x1, box.y1 < all.y1 ? box.y1 : all.y1,
             box.x2 > all.x2 ? box.x2 : all.x2, box.y2 > all.y2 ? box.y2 : all.y2};
    }
    return {-largest_lane(-all.x1), -largest_lane(-all.y1), largest_lane(all.x2),
            largest_lane(all.y2)};
  }

  const MatchParams& params_;
  const std::vector<Box<Real>>& truths_;
  const int64_t block_;
  const Range<int64_t> anchors_;
  const int vectors_;
  BoxLanes<Real> lanes_[kVectors];
  V best_[kVectors];
  Indices best_index_[kVectors];
};

template <class Real>
void match_block(const MatchParams& params, const std::vector<Box<Real>>& truths, int64_t block,
                 Peak<Real>* peaks) {
  AnchorBlock<Real> anchors(params, truths, block);
  anchors.match(peaks);
  anchors.write_verdicts();
}

template <class Real>
void revisit_block(const MatchParams& params, const std::vector<Box<Real>>& truths, int64_t block,
                   const std::vector<Peak<Real>>& peaks) {
  AnchorBlock<Real> anchors(params, truths, block);
  anchors.match(nullptr);
  anchors.write_low_quality(peaks);
}

}  // namespace torch_ops::overlap::TORCH_OPS_ISA
