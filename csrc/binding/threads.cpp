#include "core/threads.h"

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <exception>

namespace torch_ops {

int thread_count() { return static_cast<int>(torch::stable::get_num_threads()); }

void run_workers(int64_t task_count, int64_t max_workers,
                 const std::function<void(TaskQueue&)>& drain) {
  TaskQueue queue(task_count);
  const int64_t workers = std::min({task_count, max_workers, int64_t{thread_count()}});
  if (workers <= 1) return drain(queue);

  // An exception that crosses torch's C interface loses its type and message.
  std::exception_ptr failure;
  std::atomic<bool> failed{false};
  torch::stable::parallel_for(0, workers, 1, [&](int64_t, int64_t) {
    try {
      drain(queue);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace torch_ops
