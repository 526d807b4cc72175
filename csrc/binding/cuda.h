// The CUDA back end of the operators' op.h files.
#pragma once

#include <vector>

#include "binding/tensor.h"
#include "core/contexts.h"

namespace torch_ops {

// A Stream makes a call's device current for its lifetime and gives that device's current stream.
// It is a parameter so that tests can run all the rest without a GPU.
template <class Stream>
class CudaBackend {
 public:
  explicit CudaBackend(const Call& call)
      : stream_(call),
        context_{call.check, stream_.handle(), [this, &call](int64_t bytes) {
                   return scratch_.emplace_back(call.allocate({&bytes, 1}, ScalarType::Byte))
                       .mutable_data_ptr();
                 }} {}

  CudaBackend(const CudaBackend&) = delete;

  const CudaContext& context() const { return context_; }

 private:
  Stream stream_;
  // Freed before the kernels finish. That is safe: torch reuses it only later on the same stream.
  mutable std::vector<Tensor> scratch_;
  CudaContext context_;
};

}  // namespace torch_ops
