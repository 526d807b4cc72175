// paste_masks: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>

#include "binding/boxes.h"
#include "binding/images.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/images/paste/params.h"

namespace torch_ops::paste {

template <class Backend>
Tensor paste_masks(const Tensor& masks, const Tensor& boxes, int64_t image_height,
                   int64_t image_width, std::optional<double> threshold,
                   bool /*torchvision_backward*/) {
  const Call call("paste_masks", masks);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView view = call.view("masks", masks);
  check(view.rank() == 4 && view.sizes[1] == 1 && is_side(view.sizes[2], 1) &&
            is_side(view.sizes[3], 1),
        "masks must be [K, 1, h, w], with sides from 1 to below 2^24; got ", view.sizes);
  check(is_floating(view.dtype), "masks must have a floating type; got ",
        TypeName{view.scalar_type});
  const Table table = checked_box_table(call, "boxes", boxes);
  check(table.count == view.sizes[0], "boxes must have ", view.sizes[0],
        " rows, one per mask; got ", table.count);
  check_size(check, "image_size", image_height, image_width, 0);
  check(!std::isnan(threshold.value_or(0)), "threshold must be a number or None; got nan");

  const int64_t sizes[] = {table.count, 1, image_height, image_width};
  const Result result =
      backend.result({{sizes, 4}, threshold ? ScalarType::Bool : view.scalar_type});
  Params params;
  params.masks = view.data;
  params.mask_stride = view.strides[0];
  params.row_stride = view.strides[2];
  params.column_stride = view.strides[3];
  params.mask_height = static_cast<int>(view.sizes[2]);
  params.mask_width = static_cast<int>(view.sizes[3]);
  params.dtype = view.dtype;
  params.boxes = table;
  params.output = result.data();
  params.height = static_cast<int>(image_height);
  params.width = static_cast<int>(image_width);
  params.thresholded = threshold.has_value();
  params.threshold = threshold.value_or(0);
  if (!result.is_empty()) run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
void add_operators(Operators& operators) {
  // Only Python's autograd kernel reads torchvision_backward, which an accelerated detector sets.
  operators.add(
      "paste_masks(Tensor masks, Tensor boxes, SymInt image_height, SymInt image_width, float? "
      "threshold, bool torchvision_backward=False) -> Tensor",
      TORCH_BOX(&paste_masks<Backend>));
}

}  // namespace torch_ops::paste
