// What a kernel gets from the binding layer besides its parameters. Each operator overloads `run`
// on these.
#pragma once

#include <functional>

#include "core/check.h"

namespace torch_ops {

struct CpuContext {
  Check check;  // for faults that only the data reveals
};

class CudaContext {
 public:
  const Check check;
  void* const stream;

  // Device memory from torch's allocator, for work that this call puts on `stream`.
  virtual void* allocate(int64_t bytes) const = 0;

  // The order that sorts each row of signed integers, stably and rising. `write_keys` launches the
  // kernel that fills them in.
  virtual const int64_t* argsort(int64_t rows, int64_t columns, int key_bytes,
                                 const std::function<void(void* keys)>& write_keys) const = 0;

  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }

 protected:
  CudaContext(Check check, void* stream) : check(check), stream(stream) {}
  ~CudaContext() = default;
};

}  // namespace torch_ops
