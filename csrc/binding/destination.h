// `out=`: an operator's twin, whose first argument takes the place of its first result.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include "binding/tensor.h"

namespace torch_ops {

using BoxedKernel = void (*)(StableIValue* stack, uint64_t arguments, uint64_t results);

// Runs the ordinary kernel on the other arguments. Its Call picks the tensor up.
template <BoxedKernel kKernel>
void write_into_first(StableIValue* stack, uint64_t arguments, uint64_t results) {
  using torch::stable::detail::to;
  Tensor out = to<Tensor>(stack[0]);
  struct Offer {
    explicit Offer(const Tensor* tensor) { offered_destination = tensor; }
    ~Offer() { offered_destination = nullptr; }
  } offer(&out);
  kKernel(stack + 1, arguments - 1, results + 1);
  to<Tensor>(stack[1]);  // releases `out`, which came back as a result
  std::copy_n(stack + 2, results, stack);
  torch::stable::copy_(out, out);  // moves no data, and raises its version
}

}  // namespace torch_ops
