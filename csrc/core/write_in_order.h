// Threads for the kernels that write their result from start to end.
#pragma once

#include "core/pages.h"
#include "core/threads.h"

namespace torch_ops {

// Has threads call write(range) until all of the `parts` that make up the output are written, in
// long ranges. Huge pages are faulted in as each is reached, so they are still in cache when
// written.
inline void write_in_order(void* output, size_t bytes, int64_t parts,
                           const std::function<void(Range<int64_t>)>& write) {
  constexpr size_t kMinThreadBytes = 96 << 10;
  if (bytes < 2 * kMinThreadBytes) return write({0, parts});
  prepare_pages(output, bytes, Fault::kEnds);
  const int64_t tasks = smaller(smaller<int64_t>(bytes / kMinThreadBytes, thread_count()), parts);
  const auto start = [&](int64_t task) {
    return task * (parts / tasks) + smaller(task, parts % tasks);
  };
  parallel_for_each(tasks, [&](int64_t task) { write({start(task), start(task + 1)}); });
}

}  // namespace torch_ops
