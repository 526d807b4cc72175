// Lets a test library take over the operators for CPU tensors, and hand them back.
#pragma once

#include <memory>

#include "binding/kernels.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

inline std::unique_ptr<torch::stable::detail::StableLibrary> overriding_library;

template <class Backend>
void take_over() {
  using torch::stable::detail::StableLibrary;
  overriding_library = std::make_unique<StableLibrary>(StableLibrary::Kind::IMPL, "torch_ops",
                                                       "CPU", __FILE__, __LINE__);
  torch_ops::register_kernels<Backend>(*overriding_library);
}

EXPORTED void deactivate() { overriding_library.reset(); }
