// Registers the CUDA kernels for the schemas that _C defines.
#define USE_CUDA  // declares the stream accessor

#include "binding/cuda.h"
#include "registry/operators.h"

namespace torch_ops {
namespace {

class CurrentStream {
 public:
  static constexpr int64_t kScratchBlock = 256 << 10;

  explicit CurrentStream(const Call& call) : guard_(device_index(call)) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(call.device.index, &handle_));
  }

  void* handle() const { return handle_; }

 private:
  // One CUDA tensor among the arguments is enough to get here.
  static int32_t device_index(const Call& call) {
    call.check(call.device.type == aoti_torch_device_type_cuda(),
               "tensors must be on one device; got cuda and ", call.device);
    return call.device.index;
  }

  torch::stable::accelerator::DeviceGuard guard_;
  void* handle_ = nullptr;
};

}  // namespace
}  // namespace torch_ops

STABLE_TORCH_LIBRARY_IMPL(torch_ops, CUDA, library) {
  using namespace torch_ops;
  add_every_operator<CudaBackend<CurrentStream>>({library, Operators::Part::kKernels});
}
