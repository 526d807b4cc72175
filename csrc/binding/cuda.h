// The CUDA back end of the operators' op.h files.
#pragma once

#include <utility>
#include <vector>

#include "binding/result.h"
#include "core/contexts.h"

namespace torch_ops {

// A Stream makes a call's device current for its lifetime and gives that device's current stream.
// It is a parameter so that tests can run all the rest without a GPU.
template <class Stream>
class CudaBackend : public Results, Stream, CudaContext {
 public:
  explicit CudaBackend(const Call& call)
      : Results(call), Stream(call), CudaContext(call.check, Stream::handle()) {}

  const CudaContext& context() const { return *this; }

 private:
  // Small requests share a block, since each allocation takes the host half as long as a launch.
  void* allocate(int64_t bytes) const override {
    if (bytes > room_) {
      room_ = larger(bytes, Stream::kScratchBlock);
      next_ = static_cast<char*>(
          scratch_.emplace_back(call_.allocate({&room_, 1}, ScalarType::Byte)).mutable_data_ptr());
    }
    const int64_t taken = smaller(round_up<int64_t>(bytes, 256), room_);
    room_ -= taken;
    return std::exchange(next_, next_ + taken);
  }

  const int64_t* argsort(int64_t rows, int64_t columns, int key_bytes,
                         const std::function<void(void*)>& write_keys) const override {
    const int64_t sizes[] = {rows, columns};
    const Tensor keys =
        call_.allocate({sizes, 2}, key_bytes == 8 ? ScalarType::Long : ScalarType::Int);
    write_keys(keys.mutable_data_ptr());
    return static_cast<const int64_t*>(
        scratch_.emplace_back(stable_argsort(keys, check.op)).const_data_ptr());
  }

  // Freed before the kernels finish. That is safe: torch reuses it only later on the same stream.
  mutable std::vector<Tensor> scratch_;
  mutable char* next_ = nullptr;
  mutable int64_t room_ = 0;
};

}  // namespace torch_ops
