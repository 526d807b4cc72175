// Spreads the fetching of memory over a computation, so that the two overlap.
#pragma once

#include "core/portable.h"

namespace torch_ops {

inline constexpr int64_t kCacheLine = 64;

// The address need not be valid.
TORCH_OPS_INLINE void prefetch(const void* base, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes_ahead),
                     0, 2);
}

// Stores that miss the cache wait one after another, unless they come in rising order.
TORCH_OPS_INLINE void prefetch_for_writing(const void* base, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes_ahead),
                     1, 3);
}

class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const void* data, size_t bytes)
      : next_(reinterpret_cast<uintptr_t>(data)), end_(next_ + bytes) {}

  // Asks for some more cache lines, if any is left.
  template <int kLines = 1>
  TORCH_OPS_INLINE void step() {
    if (next_ >= end_) return;
    TORCH_OPS_UNROLL
    for (int line = 0; line < kLines; ++line, next_ += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 1, 3);
  }

 private:
  uintptr_t next_ = 0, end_ = 0;
};

}  // namespace torch_ops
