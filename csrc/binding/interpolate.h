// How this build of torch rounds F.interpolate's positions. It was the compiler's choice: on x86,
// 2.14 fuses their multiplication and subtraction, and 2.16 does not.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <future>

#include "binding/tensor.h"
#include "pool/resample/axis.h"

namespace torch_ops {

// Resizes stripes, on an axis where the two roundings differ, and sees which is nearer.
inline resample::Rounding probe_rounding() {
  using resample::Rounding;
  using torch::stable::detail::from;
  constexpr double kFactor = 1.666;
  resample::Axis<float> axis(640, 1066);
  axis.scale = static_cast<float>(1 / kFactor);
  std::vector<float> stripes(axis.source);
  for (int x = 1; x < axis.source; x += 2) stripes[x] = 1;
  const int64_t sizes[] = {1, 1, 1, axis.source},
                strides[] = {axis.source, axis.source, axis.source, 1};
  AtenTensorHandle handle = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_create_tensor_from_blob(
      stripes.data(), 4, sizes, strides, 0, aoti_torch_dtype_float32(),
      aoti_torch_device_type_cpu(), -1, &handle));
  // The input, a size (which the stable ABI cannot pass here), align_corners and the factors.
  StableIValue stack[] = {from(Tensor(handle)), from(std::nullopt), from(false),
                          from(std::optional{std::vector{1.0, kFactor}})};
  if (torch_call_dispatcher("aten::upsample_bilinear2d", "vec", stack, TORCH_ABI_VERSION) !=
      AOTI_TORCH_SUCCESS)
    return Rounding::kFused;
  const auto resized = torch::stable::detail::to<Tensor>(stack[0]);
  const auto* const values = static_cast<const float*>(resized.const_data_ptr());
  const auto error = [&](Rounding rounding) {
    float largest = 0;
    for (int x = 0; x < axis.target; ++x) {
      const auto taps = axis.linear(x, rounding);
      const float value =
          stripes[taps.first] * taps.first_weight + stripes[taps.second] * taps.second_weight;
      largest = larger(largest, std::abs(value - values[x]));
    }
    return largest;
  };
  return error(Rounding::kTwice) < error(Rounding::kFused) ? Rounding::kTwice : Rounding::kFused;
}

// With antialiasing, torch never fuses. Otherwise nvcc does by default.
inline resample::Rounding torchs_rounding(Device device, bool antialias) {
  if (antialias) return resample::Rounding::kTwice;
  if (!device.is_cpu()) return resample::Rounding::kFused;
  // On a fresh thread, since the modes of this one may send torch to another implementation.
  static const resample::Rounding on_cpu = std::async(std::launch::async, probe_rounding).get();
  return on_cpu;
}

}  // namespace torch_ops
