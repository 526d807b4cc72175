// torch's tensors as the operators see them: checked views and fresh memory.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/dtype.h"

namespace torch_ops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

struct Device {
  int32_t type, index;
  bool operator==(Device other) const { return type == other.type && index == other.index; }
  bool is_cpu() const { return type == aoti_torch_device_type_cpu(); }
};

std::ostream& operator<<(std::ostream& stream, Device device);

Device device_of(const Tensor& tensor);

// A dense tensor's memory. It borrows from the tensor.
struct TensorView {
  const void* data;
  Dims sizes, strides;
  DType dtype;
  ScalarType scalar_type;
  int64_t element_bytes;

  int64_t rank() const { return sizes.rank; }

  // It ignores the strides of axes of size 1, which torch.compile is free to change.
  bool is_channels_last() const {
    return (rank() == 4 || rank() == 5) && sizes[1] > 1 && strides[1] == 1 &&
           std::any_of(sizes.begin() + 2, sizes.end(), [](int64_t size) { return size > 1; });
  }
};

// Prints a type by its Python name.
struct TypeName {
  ScalarType type;
};

std::ostream& operator<<(std::ostream& stream, TypeName name);

DType dtype_of(ScalarType type);

// By its Python name.
ScalarType type_named(const Check& check, const std::string& name);

// The tensor that this thread's next Call gets as its `out`. See destination.h.
inline thread_local const Tensor* offered_destination = nullptr;

// One call of an operator, on the device of its first tensor.
class Call {
 public:
  Call(const char* op, const Tensor& first) : check{op}, device(device_of(first)) {}

  // Refuses sparse and quantised tensors, those on another device, and those that overlap `out`.
  TensorView view(const char* name, const Tensor& tensor) const;

  // Refuses sizes whose bytes overflow.
  std::vector<int64_t> dense_strides(Dims sizes, ScalarType type, bool channels_last) const;

  // In a program without Python, refuses a floating result if a viewed tensor needs a gradient.
  void check_gradient(ScalarType type) const;

  // An uninitialised tensor: contiguous, or with axis 1 innermost in memory.
  Tensor allocate(Dims sizes, ScalarType type, bool channels_last = false) const;

  // `value` in the type of `like`. Refuses one that the type cannot hold.
  Pattern encode(const char* name, double value, const TensorView& like) const;

  const Check check;
  const Device device;
  const Tensor* const out = offered_destination;  // for the first result, or null

 private:
  mutable const char* needs_gradient_ = nullptr;  // the name of such a tensor
};

// Along the last axis of a contiguous tensor, by torch's own kernel.
Tensor stable_argsort(const Tensor& keys, const char* op);

}  // namespace torch_ops
