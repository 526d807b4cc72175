// resize_masks: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include "binding/boxes.h"
#include "binding/images.h"
#include "binding/interpolate.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/images/masks/params.h"

namespace torch_ops::masks {

template <class Backend>
Tensor resize_masks(const Tensor& masks, int64_t output_height, int64_t output_width,
                    const std::string& mode, double threshold, const std::optional<Tensor>& boxes) {
  const Call call("resize_masks", masks);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView view = call.view("masks", masks);
  check(view.rank() == 3 && is_side(view.sizes[1], 1) && is_side(view.sizes[2], 1),
        "masks must be [K, h, w], with sides from 1 to below 2^24; got ", view.sizes);
  check_size(check, "output_size", output_height, output_width, 0);
  const bool is_nearest = mode == "nearest";
  check(is_nearest || mode == "bilinear", "mode must be 'bilinear' or 'nearest'; got '", mode, "'");
  check(is_nearest || is_floating(view.dtype) || view.dtype == DType::kUInt8 ||
            view.dtype == DType::kBool,
        "masks must be floating, uint8 or bool in mode 'bilinear'; got ",
        TypeName{view.scalar_type});
  check(!std::isnan(threshold), "threshold must be a number; got nan");
  check(!is_nearest || threshold == 0, "threshold goes with mode 'bilinear'; got ", threshold,
        " in mode 'nearest'");

  Params params{};
  params.masks = image_of(view);
  params.count = view.sizes[0];
  params.element_bytes = static_cast<int>(view.element_bytes);
  params.is_nearest = is_nearest;
  params.rounding = torchs_rounding(call.device, /*antialias=*/false);
  params.threshold = threshold;
  params.has_boxes = boxes.has_value();
  if (boxes) {
    params.boxes = checked_box_table(call, "boxes", *boxes);
    check(params.boxes.count == params.count, "boxes must have ", params.count,
          " rows, one per mask; got ", params.boxes.count);
  }
  const int64_t sizes[] = {params.count, output_height, output_width};
  const Result result =
      backend.result({{sizes, 3}, is_nearest ? view.scalar_type : ScalarType::Bool});
  params.output = result.data();
  params.height = static_cast<int>(output_height);
  params.width = static_cast<int>(output_width);
  if (!result.is_empty()) run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "resize_masks(Tensor masks, SymInt output_height, SymInt output_width, str mode, float "
      "threshold, Tensor? boxes) -> Tensor",
      TORCH_BOX(&resize_masks<Backend>));
}

}  // namespace torch_ops::masks
