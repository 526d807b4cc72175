// Explains a failed call of torch's C interface, which returns no more than that it failed.
#pragma once

#include <cstring>

#include "binding/tensor.h"

// Weak, since older versions of torch lack the first, and only _C_cuda links to the second.
extern "C" {
[[gnu::weak]] const char* torch_exception_get_what_without_backtrace();
[[gnu::weak]] int cudaMemGetInfo(size_t* free, size_t* total);
}

namespace torch_ops {

// Whether the device takes tensors of this type, and has not been halted by an earlier fault.
inline bool is_usable(Device device, ScalarType type) {
  const int64_t size = 0, stride = 1;
  AtenTensorHandle handle = nullptr;
  if (aoti_torch_empty_strided(1, &size, &stride, static_cast<int32_t>(type), device.type,
                               device.index, &handle) != AOTI_TORCH_SUCCESS) {
    return false;
  }
  aoti_torch_delete_tensor_object(handle);
  size_t free = 0, total = 0;
  return device.is_cpu() || !cudaMemGetInfo || cudaMemGetInfo(&free, &total) == 0;
}

// The words for CUDA are torch's own, which batch-size finders look for.
template <class... Parts>
[[noreturn]] void fail_for_memory(const Call& call, const Parts&... task) {
  if (call.device.is_cpu())
    call.check.fail<std::runtime_error>("out of memory on cpu: cannot ", task...);
  call.check.fail<std::runtime_error>("CUDA out of memory. On ", call.device, ", cannot ", task...);
}

// For the call that has just failed, which was to make a tensor of this type.
template <class... Parts>
[[noreturn]] void explain_failure(const Call& call, ScalarType type, const Parts&... task) {
  const char* reason = "torch has logged why";
  if (torch_exception_get_what_without_backtrace) {
    reason = torch_exception_get_what_without_backtrace();
    for (const char* words : {"out of memory", "allocate memory", "bad_alloc"}) {
      if (std::strstr(reason, words)) fail_for_memory(call, task...);
    }
  } else if (is_usable(call.device, type)) {
    fail_for_memory(call, task...);
  }
  call.check.fail<std::runtime_error>("cannot ", task..., " on ", call.device, ": ", reason);
}

}  // namespace torch_ops
