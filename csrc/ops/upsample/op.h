// deconv_upsample: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <vector>

#include "binding/operators.h"
#include "binding/result.h"
#include "ops/upsample/params.h"

namespace torch_ops::upsample {

template <class Backend>
Tensor deconv_upsample(const Tensor& input, const std::vector<int64_t>& stride,
                       const std::vector<int64_t>& padding, double value) {
  const Call call("deconv_upsample", input);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView view = call.view("input", input);
  const int64_t rank = view.rank(), axes = rank - 2;
  const Dims strides{stride.data(), static_cast<int64_t>(stride.size())};
  const Dims pads{padding.data(), static_cast<int64_t>(padding.size())};
  check(axes >= 1 && axes <= 3, "input must be [N, C, *spatial] with 1 to 3 spatial axes; got ",
        view.sizes);
  check(strides.rank == 1 || strides.rank == axes, "stride must be one number or ", axes,
        ", one per spatial axis; got ", strides);
  check(pads.rank == 1 || pads.rank == 2 * axes, "padding must be one number or ", 2 * axes,
        ", two per spatial axis (deconv_padding gives those for a kernel_size per axis); got ",
        pads);
  for (const int64_t each : stride)
    check(each >= 1 && each < kAxisLimit, "stride must be positive and below 2^24; got ", strides);
  for (const int64_t each : padding)
    check(each > -kAxisLimit && each < kAxisLimit, "padding must be below 2^24 in size; got ",
          pads);

  int64_t sizes[5];
  SpreadAxis all[5];
  for (int64_t i = 0; i < rank; ++i) {
    SpreadAxis& axis = all[i];
    sizes[i] = axis.input_size = view.sizes[i];
    axis.input_stride = view.strides[i] * view.element_bytes;
    if (i >= 2) {
      check(sizes[i] < kAxisLimit, "input's spatial sizes must be below 2^24; got ", view.sizes);
      const int64_t step = strides[strides.rank == 1 ? 0 : i - 2], pair = 2 * (rank - 1 - i);
      axis.step = Divisor<int64_t>(step);
      axis.before = pads[pads.rank == 1 ? 0 : pair];
      sizes[i] = larger<int64_t>((sizes[i] - 1) * step + 1, 0) + axis.before +
                 pads[pads.rank == 1 ? 0 : pair + 1];
      check(sizes[i] >= 0 && sizes[i] < kAxisLimit, "stride ", strides, " and padding ", pads,
            " must leave each spatial size at least 0 and below 2^24; got ", sizes[i],
            " from input ", view.sizes);
    }
    axis.output_size = Divisor<int64_t>(larger<int64_t>(sizes[i], 1));
  }

  Params params{};
  params.value = call.encode("value", value, view);
  const bool channels_last = view.is_channels_last();
  const Result result = backend.result({{sizes, rank}, view.scalar_type, channels_last});
  if (result.is_empty()) return result.tensor();

  params.input = static_cast<const char*>(view.data);
  params.output = result.data<char>();
  params.x = all[rank - 1];
  params.y = all[rank - 2];
  params.pixel_bytes = view.element_bytes * (channels_last ? sizes[1] : 1);
  params.planes = 1;
  for (int64_t i = rank - 3, slot = 2; i >= 0; --i) {
    if (i == 1 && channels_last) continue;
    params.outer[slot--] = all[i];
    params.planes *= sizes[i];
  }
  run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add_with_out<TORCH_BOX(&deconv_upsample<Backend>)>(
      "deconv_upsample(Tensor input, int[] stride, int[] padding, float value) -> Tensor");
}

}  // namespace torch_ops::upsample
