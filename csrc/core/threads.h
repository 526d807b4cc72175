// Work on torch's own threads. binding/threads.cpp has the part that knows torch.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace torch_ops {

int thread_count();

// Hands each of the tasks 0..count-1 to whichever thread asks first.
class TaskQueue {
 public:
  explicit TaskQueue(int64_t count) : count_(count) {}

  bool take(int64_t& task) {
    task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_;
  }

 private:
  const int64_t count_;
  std::atomic<int64_t> next_{0};
};

// Runs `drain` on up to `max_workers` threads, all on one queue, and rethrows what one throws.
void run_workers(int64_t task_count, int64_t max_workers,
                 const std::function<void(TaskQueue&)>& drain);

template <class Body>
void parallel_for_each(int64_t task_count, const Body& body) {
  run_workers(task_count, task_count, [&](TaskQueue& queue) {
    for (int64_t task; queue.take(task);) body(task);
  });
}

}  // namespace torch_ops
