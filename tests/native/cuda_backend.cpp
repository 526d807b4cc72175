// The CUDA kernels and their binding code, on CPU tensors.
#include "binding/cuda.h"
#include "cuda_on_cpu.h"
#include "override.h"

namespace {

struct NoStream {
  static constexpr int64_t kScratchBlock = 0;  // so that each array has its own bounds
  explicit NoStream(const torch_ops::Call&) {}
  void* handle() const { return nullptr; }
};

}  // namespace

EXPORTED void activate(const char* order, bool misaligned) {
  cuda_on_cpu::set_reversed(std::string(order) == "reversed");
  take_over<torch_ops::CudaBackend<NoStream>>(misaligned);
}
