// grid_anchors: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <optional>

#include "binding/boxes.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/anchors/params.h"

namespace torch_ops::anchors {

template <class Backend>
Tensor grid_anchors(const Tensor& base_anchors, int64_t grid_height, int64_t grid_width,
                    double stride_y, double stride_x, std::optional<double> quant_scale) {
  const Call call("grid_anchors", base_anchors);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView base = call.view("base_anchors", base_anchors);
  const bool quantised = base.dtype == DType::kInt16;
  const auto is_positive = [](double value) { return value >= 1e-30 && value <= 1e30; };
  check(is_table(base, 4), "base_anchors must be [A, 4]; got ", base.sizes);
  check(quantised || is_floating(base.dtype),
        "base_anchors must be floating, or int16 with quant_scale; got ",
        TypeName{base.scalar_type});
  check(quantised == quant_scale.has_value(),
        "quant_scale must be given for int16 base_anchors and only for them; got ",
        TypeName{base.scalar_type}, quantised ? " without it" : " with it");
  check(is_positive(quant_scale.value_or(1)), "quant_scale must be positive and finite; got ",
        quant_scale.value_or(1));
  check(is_positive(stride_y) && is_positive(stride_x), "stride must be positive and finite; got (",
        stride_y, ", ", stride_x, ")");
  check(grid_height >= 0 && grid_width >= 0 && grid_height < kAxisLimit && grid_width < kAxisLimit,
        "grid_size must be at least 0 and below 2^24; got (", grid_height, ", ", grid_width, ")");
  int64_t sizes[] = {0, 4};
  check(!__builtin_mul_overflow(grid_height * grid_width, base.sizes[0], &sizes[0]),
        "the number of anchors overflows");

  const Result result = backend.result({{sizes, 2}, base.scalar_type});
  Params params;
  params.base = base.data;
  params.count = base.sizes[0];
  params.row_stride = base.strides[0];
  params.column_stride = base.strides[base.rank() - 1];
  params.output = result.data();
  params.height = grid_height;
  params.width = grid_width;
  params.stride_y = stride_y;
  params.stride_x = stride_x;
  params.quant_scale = static_cast<float>(quant_scale.value_or(1));
  params.dtype = base.dtype;
  if (sizes[0] > 0) run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "grid_anchors(Tensor base_anchors, SymInt grid_height, SymInt grid_width, float stride_y, "
      "float stride_x, float? quant_scale) -> Tensor",
      TORCH_BOX(&grid_anchors<Backend>));
}

}  // namespace torch_ops::anchors
