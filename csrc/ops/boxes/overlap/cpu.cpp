#include <mutex>
#include <vector>

#include "core/threads.h"
#include "core/write_in_order.h"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {

inline constexpr int64_t kIouColumns = 1024, kMatchColumns = 128;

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
  for (size_t i = 0; i < truths.size(); ++i) truths[i] = Shape::read(params.first, i);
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

}  // namespace

void run(const CpuContext&, const IouParams& params) {
  const auto write_all = [&](auto shape, auto stored) {
    const auto write_ious = TORCH_OPS_FOR_ACTIVE_ISA(write_ious<decltype(shape), decltype(stored)>);
    constexpr int64_t kBandRows = 64;
    const int64_t height = params.first.count, width = params.second.count,
                  across = ceil_div(width, kIouColumns);
    write_in_order(params.output, height * width * sizeof stored,
                   ceil_div(height, kBandRows) * across, [&](Range<int64_t> blocks) {
                     for (int64_t block = blocks.begin; block < blocks.end; ++block) {
                       const int64_t row = block / across * kBandRows,
                                     column = block % across * kIouColumns;
                       write_ious(params, {row, smaller(row + kBandRows, height)},
                                  {column, smaller(column + kIouColumns, width)});
                     }
                   });
  };
  with_shape(params.is_double(), [&](auto shape) {
    if (params.gives_double()) return write_all(shape, typename decltype(shape)::Value{});
    write_all(shape, float{});
  });
}

void run(const CpuContext&, const MatchParams& params) {
  with_shape(params.is_double(), [&](auto shape) { match<decltype(shape)>(params); });
}

}  // namespace torch_ops::overlap
