// The operators of region pooling, on pool/.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "binding/operators.h"
#include "binding/pooling.h"
#include "pool/variants.h"

namespace torch_ops::region_pool {

using namespace pool;

inline constexpr int64_t kMaxSamplingRatio = 1024;

inline Sampling checked_align_sampling(const Check& check, const std::string& mode, int64_t ratio,
                                       bool aligned) {
  check(mode == "avg" || mode == "max" || mode == "onnx_max",
        "mode must be 'avg', 'max' or 'onnx_max'; got '", mode, "'");
  check(ratio <= kMaxSamplingRatio, "sampling_ratio must be at most ", kMaxSamplingRatio, "; got ",
        ratio);
  const Method method = mode == "avg"   ? Method::kAverage
                        : mode == "max" ? Method::kSampleMax
                                        : Method::kCornerMax;
  return {method, aligned, static_cast<int>(larger<int64_t>(ratio, 0)), false};
}

inline TensorView floating_input(const Call& call, const Tensor& input) {
  const TensorView map = call.view("input", input);
  call.check(is_floating(map.dtype), "input must be float32, float64, float16 or bfloat16; got ",
             TypeName{map.scalar_type});
  return map;
}

template <class Backend>
Tensor roi_align(const Tensor& input, const std::vector<Tensor>& boxes, bool boxes_per_image,
                 const std::optional<Tensor>& batch_indices, int64_t output_height,
                 int64_t output_width, double spatial_scale, int64_t sampling_ratio, bool aligned,
                 const std::string& mode, bool channels_last) {
  const Call call("roi_align", input);
  const TensorView map = call.view("input", input);
  call.check(is_floating(map.dtype) || map.dtype == DType::kUInt8 || map.dtype == DType::kBool,
             "input must be float32, float64, float16, bfloat16, uint8 or bool; got ",
             TypeName{map.scalar_type});
  Params params{};
  params.levels[params.level_count++] = checked_map(call.check, "input", map, spatial_scale);
  params.sampling = checked_align_sampling(call.check, mode, sampling_ratio, aligned);
  return pool_regions<Backend>(call, params, map, {boxes, boxes_per_image, batch_indices},
                               {output_height, output_width, channels_last,
                                is_floating(map.dtype) ? map.scalar_type : ScalarType::Float});
}

template <class Backend>
Tensor roi_pool(const Tensor& input, const std::vector<Tensor>& boxes, bool boxes_per_image,
                const std::optional<Tensor>& batch_indices, int64_t output_height,
                int64_t output_width, double spatial_scale, const std::string& mode,
                bool channels_last) {
  const Call call("roi_pool", input);
  const Check& check = call.check;
  const TensorView map = floating_input(call, input);
  check(mode == "max" || mode == "bilinear", "mode must be 'max' or 'bilinear'; got '", mode, "'");
  check(mode == "max" || spatial_scale == 1,
        "spatial_scale must be 1 in mode 'bilinear', whose boxes are normalised to [0, 1]; got ",
        spatial_scale);
  Params params{};
  params.levels[params.level_count++] = checked_map(check, "input", map, spatial_scale);
  params.sampling.method = mode == "max" ? Method::kPixelMax : Method::kBilinear;
  return pool_regions<Backend>(call, params, map, {boxes, boxes_per_image, batch_indices},
                               {output_height, output_width, channels_last, map.scalar_type});
}

template <class Backend>
Tensor multiscale_roi_align(const std::vector<Tensor>& features, const std::vector<Tensor>& boxes,
                            bool boxes_per_image, int64_t output_height, int64_t output_width,
                            const std::vector<double>& spatial_scales, int64_t sampling_ratio,
                            bool aligned, double canonical_scale, double canonical_level,
                            bool channels_last, bool /*torchvision_backward*/) {
  const Check check{"multiscale_roi_align"};
  check(!features.empty() && features.size() <= kMaxLevels, "features must hold 1 to ", kMaxLevels,
        " maps; got ", features.size());
  check(spatial_scales.size() == features.size(), "spatial_scales must hold ", features.size(),
        " scales, one per map; got ", spatial_scales.size());
  check(canonical_scale >= 1e-30 && canonical_scale <= 1e30,
        "canonical_scale must be positive and finite; got ", canonical_scale);
  check(std::abs(canonical_level) <= 1e30, "canonical_level must be finite; got ", canonical_level);
  const Call call(check.op, features[0]);
  const TensorView first = call.view("features", features[0]);
  check(is_floating(first.dtype), "features must have a floating type; got ",
        TypeName{first.scalar_type});

  Params params{};
  for (const Tensor& level : features) {
    const TensorView map = call.view("features", level);
    params.levels[params.level_count] =
        checked_map(check, "each map in features", map, spatial_scales[params.level_count]);
    ++params.level_count;
    check(map.sizes[0] == first.sizes[0] && map.sizes[1] == first.sizes[1] &&
              map.dtype == first.dtype,
          "features must agree in batch, channels and type; got ", TypeName{first.scalar_type}, " ",
          first.sizes, " and ", TypeName{map.scalar_type}, " ", map.sizes);
  }
  params.canonical_scale = canonical_scale;
  params.canonical_level = canonical_level;
  params.sampling = checked_align_sampling(check, "avg", sampling_ratio, aligned);
  return pool_regions<Backend>(call, params, first, {boxes, boxes_per_image, std::nullopt, false},
                               {output_height, output_width, channels_last, first.scalar_type});
}

template <class Backend>
Tensor roi_align_rotated(const Tensor& input, const std::vector<Tensor>& boxes,
                         bool boxes_per_image, const std::optional<Tensor>& batch_indices,
                         int64_t output_height, int64_t output_width, double spatial_scale,
                         int64_t sampling_ratio, bool channels_last) {
  const Call call("roi_align_rotated", input);
  const TensorView map = floating_input(call, input);
  Params params{};
  params.levels[params.level_count++] = checked_map(call.check, "input", map, spatial_scale);
  params.sampling = checked_align_sampling(call.check, "avg", sampling_ratio, true);
  return pool_regions<Backend>(call, params, map, {boxes, boxes_per_image, batch_indices, true, 5},
                               {output_height, output_width, channels_last, map.scalar_type},
                               run_rotated);
}

template <class Backend>
Tensor pool_by_position(const Call& call, const Tensor& input, const BoxArguments& boxes,
                        int64_t height, int64_t width, double spatial_scale, Sampling sampling) {
  const TensorView map = floating_input(call, input);
  Params params{};
  params.levels[params.level_count++] = checked_map(call.check, "input", map, spatial_scale);
  params.sampling = sampling;
  return pool_regions<Backend>(call, params, map, boxes,
                               {height, width, false, map.scalar_type, true}, run_sensitive);
}

template <class Backend>
Tensor ps_roi_align(const Tensor& input, const std::vector<Tensor>& boxes, bool boxes_per_image,
                    const std::optional<Tensor>& batch_indices, int64_t output_height,
                    int64_t output_width, double spatial_scale, int64_t sampling_ratio) {
  const Call call("ps_roi_align", input);
  return pool_by_position<Backend>(call, input, {boxes, boxes_per_image, batch_indices},
                                   output_height, output_width, spatial_scale,
                                   checked_align_sampling(call.check, "avg", sampling_ratio, true));
}

template <class Backend>
Tensor ps_roi_pool(const Tensor& input, const std::vector<Tensor>& boxes, bool boxes_per_image,
                   const std::optional<Tensor>& batch_indices, int64_t output_height,
                   int64_t output_width, double spatial_scale) {
  return pool_by_position<Backend>(
      Call("ps_roi_pool", input), input, {boxes, boxes_per_image, batch_indices}, output_height,
      output_width, spatial_scale, {Method::kPixelMax, false, 0, false});
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add_with_out<TORCH_BOX(&roi_align<Backend>)>(
      "roi_align(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, SymInt "
      "output_height, SymInt output_width, float spatial_scale, int sampling_ratio, bool aligned, "
      "str mode, bool channels_last) -> Tensor");
  operators.add_with_out<TORCH_BOX(&roi_pool<Backend>)>(
      "roi_pool(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, SymInt "
      "output_height, SymInt output_width, float spatial_scale, str mode, bool channels_last) -> "
      "Tensor");
  // Only Python's autograd kernel reads torchvision_backward, which an accelerated detector sets.
  operators.add_with_out<TORCH_BOX(&multiscale_roi_align<Backend>)>(
      "multiscale_roi_align(Tensor[] features, Tensor[] boxes, bool boxes_per_image, SymInt "
      "output_height, SymInt output_width, float[] spatial_scales, int sampling_ratio, bool "
      "aligned, float canonical_scale, float canonical_level, bool channels_last, bool "
      "torchvision_backward=False) -> Tensor");
  operators.add_with_out<TORCH_BOX(&roi_align_rotated<Backend>)>(
      "roi_align_rotated(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? "
      "batch_indices, SymInt output_height, SymInt output_width, float spatial_scale, int "
      "sampling_ratio, bool channels_last) -> Tensor");
  operators.add_with_out<TORCH_BOX(&ps_roi_align<Backend>)>(
      "ps_roi_align(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, "
      "SymInt output_height, SymInt output_width, float spatial_scale, int sampling_ratio) -> "
      "Tensor");
  operators.add_with_out<TORCH_BOX(&ps_roi_pool<Backend>)>(
      "ps_roi_pool(Tensor input, Tensor[] boxes, bool boxes_per_image, Tensor? batch_indices, "
      "SymInt output_height, SymInt output_width, float spatial_scale) -> Tensor");
}

}  // namespace torch_ops::region_pool
