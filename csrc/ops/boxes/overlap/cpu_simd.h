// Both operators take the columns a block at a time, and run every row past it.
// Compiled once per instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::overlap::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "ops/boxes/overlap/penalties.h"

template <class Shape, Metric kMetric, class Real = typename Shape::Value>
[[gnu::flatten]] void write_ious(const IouParams& params, int64_t matrix, Range<int64_t> rows,
                                 Range<int64_t> columns) {
  using V = Vec<Real>;
  constexpr int kWidth = kLanes<Real>, kVectors = kIouColumns<Shape> / kWidth;
  const Pairs pairs = params.pairs_of(matrix);
  const size_t whole = columns.size() / kWidth, rest = columns.size() % kWidth;
  BoxLanes<Shape> block[kVectors];
  read_boxes<Shape>(pairs.second, columns, block);
  V angles[kMetric == Metric::kComplete ? kVectors : 1];
  if constexpr (kMetric == Metric::kComplete) {
    angles[(columns.size() - 1) / kWidth] = V{};
    for (int64_t i = 0; i < columns.size(); ++i)
      angles[i / kWidth][i % kWidth] =
          aspect_angle(read_box<Shape>(pairs.second, columns.begin + i));
  }

  void* const output = params.output;
  const bool gives_double = sizeof(Real) == 8 && params.gives_double();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Shape box = read_box<Shape>(pairs.first, row);
    const auto own = BoundsLanes<Shape>::of(box);
    Real angle = 0;
    if constexpr (kMetric == Metric::kComplete) angle = aspect_angle(box);
    const int64_t start = (matrix * pairs.first.count + row) * pairs.second.count + columns.begin;
    Probe<Shape>(box).compare(block, {0, whole + (rest > 0)}, [&](size_t i, V ious) {
      if constexpr (kMetric != Metric::kIou) {
        const V gaps = kMetric == Metric::kComplete ? angle - angles[i] : V{};
        ious = penalised<kMetric, Real>(ious, own.bounds, block[i].bounds, gaps);
      }
      const int64_t at = start + i * kWidth;
      if (__builtin_expect(i == whole, false)) {
        // Unrolled, or it would become a slow call of memcpy.
        TORCH_OPS_UNROLL
        for (size_t lane = 0; lane < kWidth - 1; ++lane) {
          if (lane < rest) write_real<Real>(output, gives_double, at + lane, ious[lane]);
        }
      } else if (gives_double) {
        store(static_cast<Real*>(output) + at, ious);
      } else {
        store(static_cast<float*>(output) + at, __builtin_convertvector(ious, Vec<float, kWidth>));
      }
    });
  }
}

// Matrices of a few pairs would leave most lanes empty, so here lanes run along the matrices.
template <class Shape, Metric kMetric, class Real = typename Shape::Value>
void write_small_ious(const IouParams& params, Range<int64_t> matrices) {
  using V = Vec<Real>;
  constexpr int64_t kWidth = kLanes<Real>, kRun = 256;
  const IouParams::LeadingAxis axis = params.leading[0];
  const int64_t height = params.first.count, width = params.second.count;
  BoxLanes<Shape> a[kRun / kWidth], b[kRun / kWidth];
  for (int64_t matrix = matrices.begin, count; matrix < matrices.end; matrix += count) {
    count = smaller(smaller(axis.size - matrix % axis.size, matrices.end - matrix), kRun);
    const Pairs pairs = params.pairs_of(matrix);
    const auto read = [&](BoxTable table, int64_t element_bytes, int64_t row, int64_t step,
                          BoxLanes<Shape>* lanes) {
      table.data = static_cast<const char*>(table.data) + row * table.row_stride * element_bytes;
      table.row_stride = step / element_bytes;
      read_boxes<Shape>(table, {0, count}, lanes);
    };
    for (int64_t pair = 0; pair < height * width; ++pair) {
      read(pairs.first, params.first_element_bytes, pair / width, axis.first_bytes, a);
      read(pairs.second, params.second_element_bytes, pair % width, axis.second_bytes, b);
      for (int64_t i = 0; i * kWidth < count; ++i) {
        V values = iou(intersection(a[i].bounds, b[i].bounds), a[i].size, b[i].size), gaps{};
        if constexpr (kMetric == Metric::kComplete) {
          for (int lane = 0; lane < kWidth; ++lane)
            gaps[lane] = aspect_angle(a[i].box(lane)) - aspect_angle(b[i].box(lane));
        }
        if constexpr (kMetric != Metric::kIou)
          values = penalised<kMetric, Real>(values, a[i].bounds, b[i].bounds, gaps);
        for (int64_t lane = 0; lane < smaller(kWidth, count - i * kWidth); ++lane)
          params.write<Real>((matrix + i * kWidth + lane) * height * width + pair, values[lane]);
      }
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
        vectors_(ceil_div<size_t>(anchors_.size(), kWidth)) {
    read_boxes<Shape>(params.second, anchors_, lanes_);
  }

  // Finds each anchor's best ground truth, and each ground truth's peak if `peaks` is given.
  [[gnu::noinline, gnu::flatten]] void match(Peak<Real>* peaks) {
    for (size_t i = 0; i < vectors_; ++i) best_[i] = V{}, best_index_[i] = Indices{};
    const Bounds bounds = find_bounds();
    for (size_t index = 0; index < truths_.size(); ++index) {
      const Shape& box = truths_[index];
      if (!meet(box.bounds(), bounds)) continue;
      const Indices indices = Indices{} + static_cast<int32_t>(index);
      V highest{};
      Probe<Shape>(box).compare(lanes_, {0, vectors_}, [&](size_t i, V overlap) {
        best_index_[i] = overlap > best_[i] ? indices : best_index_[i];
        best_[i] = overlap > best_[i] ? overlap : best_[i];
        highest = overlap > highest ? overlap : highest;
      });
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
      Probe<Shape>(truths_[index]).compare(lanes_, {0, vectors_}, [&](size_t i, V overlap) {
        for (int lane = 0; lane < smaller<int64_t>(kWidth, anchors_.size() - i * kWidth); ++lane) {
          if (overlap[lane] == peaks[index].iou)
            params_.output[anchors_.begin + i * kWidth + lane] = best_index_[i][lane];
        }
      });
    }
  }

 private:
  using V = Vec<Real>;
  using Bounds = Aligned<Shape::kAxes, Real>;
  using Indices = Mask<Real>;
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
      for (size_t i = 0; i < vectors_; ++i) {
        const auto& own = lanes_[i].bounds;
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
  const size_t vectors_;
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
