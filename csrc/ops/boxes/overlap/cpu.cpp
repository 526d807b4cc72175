#include <mutex>
#include <vector>

#include "core/threads.h"
#include "core/write_in_order.h"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {

// The columns that are read at a time, and that stay in L1.
template <class Shape>
inline constexpr int64_t kIouColumns = kIsRotated<Shape> ? 512 : 1024;
inline constexpr int64_t kMatchColumns = 128;

// A ground truth's highest IoU above 0, and the blocks of anchors among which it occurs.
template <class Real>
struct Peak {
  Real iou = 0;
  Range<int64_t> blocks{0, 0};

  TORCH_OPS_INLINE void include(const Peak& other) {
    if (other.iou > iou) {
      *this = other;
    } else if (other.iou == iou && iou > 0) {
      blocks = hull(blocks, other.blocks);
    }
  }
};

}  // namespace torch_ops::overlap

#define TORCH_OPS_SIMD_SOURCE "ops/boxes/overlap/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::overlap {
namespace {

template <class Shape>
void match(const MatchParams& params) {
  using Real = typename Shape::Value;
  constexpr int64_t kBlocksPerTask = 16, kPairsPerWorker = 100'000;
  const auto match_block = TORCH_OPS_FOR_ACTIVE_ISA(match_block<Shape>);
  const auto revisit_block = TORCH_OPS_FOR_ACTIVE_ISA(revisit_block<Shape>);
  std::vector<Shape> truths(params.first.count);
  for (size_t i = 0; i < truths.size(); ++i) truths[i] = read_box<Shape>(params.first, i);
  const int64_t blocks = ceil_div(params.second.count, kMatchColumns);
  const auto workers =
      static_cast<int64_t>((truths.size() + 10.0) * params.second.count / kPairsPerWorker);

  std::vector<Peak<Real>> peaks(params.allow_low_quality ? truths.size() : 0);
  std::mutex merging;
  run_workers(ceil_div(blocks, kBlocksPerTask), workers, [&](TaskQueue& queue) {
    std::vector<Peak<Real>> own_peaks(peaks.size());
    for (int64_t task; queue.take(task);) {
      for (int64_t block = task * kBlocksPerTask;
           block < smaller((task + 1) * kBlocksPerTask, blocks); ++block) {
        match_block(params, truths, block, peaks.empty() ? nullptr : own_peaks.data());
      }
    }
    const std::lock_guard lock(merging);
    for (size_t i = 0; i < peaks.size(); ++i) peaks[i].include(own_peaks[i]);
  });
  if (peaks.empty()) return;

  std::vector<bool> holds_peak(blocks);
  for (const Peak<Real>& peak : peaks)
    std::fill(holds_peak.begin() + peak.blocks.begin, holds_peak.begin() + peak.blocks.end, true);
  run_workers(blocks, workers / 8, [&](TaskQueue& queue) {
    for (int64_t block; queue.take(block);) {
      if (holds_peak[block]) revisit_block(params, truths, block, peaks);
    }
  });
}

template <class Shape, Metric kMetric>
void compare_all(const IouParams& params) {
  const auto write_ious = TORCH_OPS_FOR_ACTIVE_ISA(write_ious<Shape, kMetric>);
  const int64_t height = params.first.count, width = params.second.count;
  // Each band reads the columns again, which is slow where that takes trigonometry.
  constexpr int64_t kLeastRows = 64, kColumns = kIouColumns<Shape>;
  constexpr int64_t kMostRows =
      kIsRotated<Shape> || kMetric == Metric::kComplete ? 512 : kLeastRows;
  const int64_t band_rows =
      clamped(ceil_div<int64_t>(height, thread_count()), kLeastRows, kMostRows);
  const int64_t bands = ceil_div(height, band_rows), across = ceil_div(width, kColumns);
  const int64_t bytes = params.matrices * height * width * (params.gives_double() ? 8 : 4);
  if constexpr (!kIsRotated<Shape>) {
    if (params.leading_axes > 0 && params.leading[0].size >= 4 && height * width <= 6) {
      return write_in_order(params.output, bytes, params.matrices, [&](Range<int64_t> matrices) {
        baseline::write_small_ious<Shape, kMetric>(params, matrices);
      });
    }
  }
  write_in_order(
      params.output, bytes, params.matrices * bands * across, [&](Range<int64_t> blocks) {
        for (int64_t block = blocks.begin; block < blocks.end; ++block) {
          const int64_t row = block / across % bands * band_rows,
                        column = block % across * kColumns;
          write_ious(params, block / across / bands, {row, smaller(row + band_rows, height)},
                     {column, smaller(column + kColumns, width)});
        }
      });
}

}  // namespace

void run(const CpuContext&, const IouParams& params) {
  params.with_shape_and_metric([&](auto shape, auto metric) {
    compare_all<decltype(shape), decltype(metric)::value>(params);
  });
}

void run(const CpuContext&, const MatchParams& params) {
  with_shape(params.first.format, params.is_double(),
             [&](auto shape) { match<decltype(shape)>(params); });
}

}  // namespace torch_ops::overlap
