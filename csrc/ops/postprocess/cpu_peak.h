// What the one pass over all scores keeps of an anchor.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace torch_ops::postprocess {

// A place in the ranking. An anchor's pairs that tie share one.
struct Standing {
  double score;
  int32_t anchor;

  TORCH_OPS_INLINE bool precedes(const Standing& other) const {
    return (score > other.score) | ((score == other.score) & (anchor < other.anchor));
  }
};

// No pair of its anchor precedes it.
struct Peak : Standing {
  // The classes are cut into runs. A clear bit says that none of that run passes the threshold.
  uint32_t live_runs;

  static TORCH_OPS_INLINE int32_t run_length(int32_t classes) { return ceil_div(classes, 32); }
};

}  // namespace torch_ops::postprocess
