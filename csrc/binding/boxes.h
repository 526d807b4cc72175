// Checks that the operators on boxes share.
#pragma once

#include "binding/tensor.h"
#include "core/table.h"

namespace torch_ops {

// `view` has one axis or two.
inline Table checked_table(const Check& check, const char* name, const TensorView& view) {
  check(is_real(view.dtype), name, " must have a floating or integer type; got ",
        TypeName{view.scalar_type});
  return {view.data, view.sizes[0], view.strides[0], view.rank() > 1 ? view.strides[1] : 0,
          view.dtype};
}

// torch.tensor([]) is how an image without objects often gets its boxes.
inline bool is_table(const TensorView& view, int64_t columns) {
  return view.rank() == 2 ? view.sizes[1] == columns : view.rank() == 1 && view.sizes[0] == 0;
}

inline Table checked_box_table(const Call& call, const char* name, const Tensor& tensor) {
  const TensorView view = call.view(name, tensor);
  call.check(is_table(view, 4), name, " must be [K, 4]; got ", view.sizes);
  return checked_table(call.check, name, view);
}

inline Table checked_one_per_box(const Call& call, const char* name, const Tensor& tensor,
                                 int64_t boxes) {
  const TensorView view = call.view(name, tensor);
  call.check(view.rank() == 1 && view.sizes[0] == boxes, name, " must be [", boxes,
             "], one per box; got ", view.sizes);
  return checked_table(call.check, name, view);
}

inline void check_iou_threshold(const Check& check, const char* name, double value) {
  check(value >= 0 && value <= 1, name, " must be from 0 to 1; got ", value);
}

}  // namespace torch_ops
