// What a kernel gets from the binding layer besides its parameters. Each operator overloads `run`
// on these.
#pragma once

#include <functional>

#include "core/check.h"

namespace torch_ops {

struct CpuContext {
  Check check;  // for faults that only the data reveals
};

struct CudaContext {
  Check check;
  void* stream;
  // Device memory from torch's allocator, for work that this call puts on `stream`.
  std::function<void*(int64_t bytes)> allocate;

  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }
};

}  // namespace torch_ops
