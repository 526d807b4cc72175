// core/threads.h on threads whose synchronisation TSan can see, unlike OpenMP's.
#include <future>
#include <vector>

#include "core/portable.h"
#include "core/threads.h"

namespace torch_ops {

int thread_count() { return 3; }

void run_workers(int64_t task_count, int64_t max_workers,
                 const std::function<void(TaskQueue&)>& drain) {
  TaskQueue queue(task_count);
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < smaller<int64_t>(smaller(task_count, max_workers), thread_count()); ++i)
    others.push_back(std::async(std::launch::async, [&] { drain(queue); }));
  drain(queue);
  for (std::future<void>& each : others) each.get();
}

}  // namespace torch_ops
