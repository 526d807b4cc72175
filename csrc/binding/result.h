// Where every operator's result comes from.
#pragma once

#include <utility>

#include "binding/tensor.h"

namespace torch_ops {

// A result is dense: contiguous, or with axis 1 innermost in memory.
struct ResultForm {
  Dims sizes;
  ScalarType type;
  bool channels_last = false;
};

// Kernels may count on its form, but on no more alignment than its elements'.
class Result {
 public:
  // An uninitialised tensor.
  Result(const Call& call, const ResultForm& form)
      : tensor_(call.allocate(form.sizes, form.type, form.channels_last)) {}

  // A tensor that exists already, which is refused unless it has this form.
  Result(const Call& call, const ResultForm& form, const char* name, const Tensor& given)
      : tensor_(given) {
    const TensorView view = call.view(name, given);
    call.check(view.scalar_type == form.type && std::equal(view.sizes.begin(), view.sizes.end(),
                                                           form.sizes.begin(), form.sizes.end()),
               name, " must be ", TypeName{form.type}, " ", form.sizes, "; got ",
               TypeName{view.scalar_type}, " ", view.sizes);
    const std::vector<int64_t> strides =
        call.dense_strides(form.sizes, form.type, form.channels_last);
    for (int64_t axis = 0; axis < view.rank() && !is_empty(); ++axis) {
      call.check(view.sizes[axis] == 1 || view.strides[axis] == strides[axis], name, " must be ",
                 form.channels_last ? "channels_last" : "contiguous", "; got strides ",
                 view.strides);
    }
  }

  const Tensor& tensor() const { return tensor_; }
  bool is_empty() const { return tensor_.numel() == 0; }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(tensor_.mutable_data_ptr());
  }

 private:
  Tensor tensor_;
};

// The base of the back ends, through which operators get their results.
class Results {
 public:
  explicit Results(const Call& call) : call_(call) {}

  Result result(const ResultForm& form) const {
    call_.check_gradient(form.type);
    if (call_.out && !std::exchange(has_result_, true)) return {call_, form, "out", *call_.out};
    return {call_, form};
  }

 protected:
  const Call& call_;

 private:
  mutable bool has_result_ = false;
};

}  // namespace torch_ops
