// The CPU back end of the operators' op.h files.
#pragma once

#include "binding/result.h"
#include "core/contexts.h"

namespace torch_ops {

class CpuBackend : public Results {
 public:
  // The CPU kernels are also torch's default, so tensors of any other device end up here.
  explicit CpuBackend(const Call& call) : Results(call), context_{call.check} {
    call.check(call.device.type == aoti_torch_device_type_cpu(),
               "tensors must be on the CPU, or on CUDA with the _C_cuda library loaded; got ",
               call.device);
  }

  const CpuContext& context() const { return context_; }

 private:
  CpuContext context_;
};

}  // namespace torch_ops
