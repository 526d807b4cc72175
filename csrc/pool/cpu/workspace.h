// One thread's working memory.
#pragma once

#include "core/scratch.h"
#include "pool/cpu/plan.h"

namespace torch_ops::pool {

inline constexpr int64_t kMinStagingBytes = 1 << 20, kMaxStagingBytes = 8 << 20;

// Of one worker. Together, they stage no more than one image's map.
template <class T>
int64_t staging_bytes_for(const Params& params, int64_t workers) {
  const FeatureMap& map = params.levels[0];
  const double map_bytes = 1.0 * params.channels * map.height * map.width * sizeof(T);
  return static_cast<int64_t>(
      clamped<double>(map_bytes / workers, kMinStagingBytes, kMaxStagingBytes));
}

template <class Real>
struct Workspace {
  GroupPlan<Real> plan;
  Scratch staged, lines, columns, bins, tile, spare;
  std::vector<int32_t> staged_row_numbers;

  // A thread keeps its workspace between calls, since faulting it in again would cost more than a
  // small call does.
  static Workspace& of_this_thread() {
    static thread_local Workspace workspace;
    return workspace;
  }

  void release_if_large() {
    constexpr size_t kKeptBytes = 4 << 20;
    const size_t tables = plan.taps.capacity() * sizeof(Tap<Real>) +
                          plan.bins.capacity() * sizeof(BinTaps) +
                          plan.boxes.capacity() * sizeof(BoxPlan);
    if (tables + lines.bytes() + columns.bytes() + bins.bytes() + tile.bytes() + spare.bytes() >
        kKeptBytes) {
      *this = {};
    }
  }
};

}  // namespace torch_ops::pool
