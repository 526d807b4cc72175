// One thread's working memory.
#pragma once

#include "core/scratch.h"
#include "pool/cpu/plan.h"

namespace torch_ops::pool {

template <class Real>
struct Workspace {
  GroupPlan<Real> plan;
  Scratch staged, lanes, lines, columns, bins, tile, spare;
  std::vector<int32_t> staged_row_numbers;

  // A thread keeps its workspace between calls, since faulting it in again would cost more than a
  // small call does.
  static Workspace& of_this_thread() {
    static thread_local Workspace workspace;
    return workspace;
  }

  void release_if_large() {
    constexpr size_t kKeptBytes = 4 << 20;
    const size_t tables = plan.tables.bytes() + plan.boxes.capacity() * sizeof(BoxPlan);
    if (tables + lanes.bytes() + lines.bytes() + columns.bytes() + bins.bytes() + tile.bytes() +
            spare.bytes() >
        kKeptBytes) {
      *this = {};
    }
  }
};

}  // namespace torch_ops::pool
