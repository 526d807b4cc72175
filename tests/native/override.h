// Lets a test library take over the operators for CPU tensors, and hand them back.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <memory>

#include "registry/operators.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

inline std::unique_ptr<torch::stable::detail::StableLibrary> overriding_library;
inline bool misaligns_results = false;

// Can make each result start one element into its memory, as a slice of a larger tensor may.
template <class Backend>
struct MaybeMisaligned : Backend {
  using Backend::Backend;

  torch_ops::Result result(const torch_ops::ResultForm& form) const {
    const torch_ops::Result fresh = Backend::result(form);
    if (!misaligns_results || fresh.is_empty() || this->call_.out) return fresh;
    const int64_t size = fresh.tensor().numel() + 1;
    const torch_ops::Tensor memory = this->call_.allocate({&size, 1}, form.type);
    AtenTensorHandle shifted = nullptr;
    TORCH_ERROR_CODE_CHECK(
        aoti_torch__reinterpret_tensor(memory.get(), form.sizes.rank, form.sizes.values,
                                       fresh.tensor().strides().data(), 1, &shifted));
    return {this->call_, form, "out", torch_ops::Tensor(shifted)};
  }
};

template <class Backend>
void take_over(bool misaligned) {
  using torch::stable::detail::StableLibrary;
  misaligns_results = misaligned;
  overriding_library = std::make_unique<StableLibrary>(StableLibrary::Kind::IMPL, "torch_ops",
                                                       "CPU", __FILE__, __LINE__);
  torch_ops::add_every_operator<MaybeMisaligned<Backend>>(
      {*overriding_library, torch_ops::Operators::Part::kKernels});
}

EXPORTED void deactivate() { overriding_library.reset(); }
