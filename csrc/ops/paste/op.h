// paste_masks: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>

#include "binding/boxes.h"
#include "ops/paste/params.h"

namespace torch_ops::paste {

template <class Backend>
Tensor paste_masks(const Tensor& masks, const Tensor& boxes, int64_t image_height,
                   int64_t image_width, std::optional<double> threshold,
                   bool /*torchvision_backward*/) {
  const Call call("paste_masks", masks);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView view = call.view("masks", masks);
  const auto is_side = [](int64_t size, int64_t least) {
    return size >= least && size < kAxisLimit;
  };
  check(view.rank() == 4 && view.sizes[1] == 1 && is_side(view.sizes[2], 1) &&
            is_side(view.sizes[3], 1),
        "masks must be [K, 1, h, w], with sides from 1 to below 2^24; got ", view.sizes);
  check(is_floating(view.dtype), "masks must have a floating type; got ",
        TypeName{view.scalar_type});
  const Numbers table = checked_box_table(call, "boxes", boxes);
  check(table.rows == view.sizes[0], "boxes must have ", view.sizes[0], " rows, one per mask; got ",
        table.rows);
  check(is_side(image_height, 0) && is_side(image_width, 0),
        "image_size must be at least 0 and below 2^24; got (", image_height, ", ", image_width,
        ")");
  check(!std::isnan(threshold.value_or(0)), "threshold must be a number or None; got nan");

  const int64_t sizes[] = {table.rows, 1, image_height, image_width};
  Tensor result = call.allocate({sizes, 4}, threshold ? ScalarType::Bool : view.scalar_type);
  const Params params{view.data,
                      view.strides[0],
                      view.strides[2],
                      view.strides[3],
                      static_cast<int>(view.sizes[2]),
                      static_cast<int>(view.sizes[3]),
                      view.dtype,
                      table,
                      result.mutable_data_ptr(),
                      static_cast<int>(image_height),
                      static_cast<int>(image_width),
                      threshold.has_value(),
                      threshold.value_or(0)};
  if (result.numel() > 0) run(backend.context(), params);
  return result;
}

}  // namespace torch_ops::paste
