// The region pooling operators: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "binding/boxes.h"
#include "ops/region_pool/params.h"

namespace torch_ops::region_pool {

inline constexpr int64_t kMaxSamplingRatio = 1024;

struct BoxArguments {
  const std::vector<Tensor>& boxes;
  bool per_image;
  std::optional<Tensor> batch_indices;
  bool takes_batch_indices = true;
};

struct OutputArguments {
  int64_t height, width;
  bool channels_last;
  ScalarType type;
};

inline FeatureMap checked_map(const Check& check, const char* name, const TensorView& map,
                              double scale) {
  check(map.rank() == 4, name, " must be 4-D, [N, C, H, W]; got ", map.sizes);
  check(map.sizes[2] < kAxisLimit && map.sizes[3] < kAxisLimit, name,
        " must have a height and width below 2^24; got ", map.sizes);
  check(scale > 0 && std::isfinite(scale), "spatial_scale must be positive and finite; got ",
        scale);
  return {map.data,
          map.strides[0],
          map.strides[1],
          map.strides[2],
          map.strides[3],
          static_cast<int>(map.sizes[2]),
          static_cast<int>(map.sizes[3]),
          scale,
          static_cast<float>(-std::log2(scale))};
}

inline std::vector<BoxRows> checked_boxes(const Call& call, const BoxArguments& arguments,
                                          int64_t images) {
  const Check& check = call.check;
  const auto& [boxes, per_image, batch_indices, takes_batch_indices] = arguments;
  const auto tensors = static_cast<int64_t>(boxes.size());
  check(!per_image || tensors <= images, "boxes must hold at most one tensor per image; got ",
        tensors, " tensors for ", images, " images");
  check(!per_image || !batch_indices,
        "batch_indices goes with one [K, 4] tensor of boxes; got a list of boxes");
  check(per_image || tensors == 1, "boxes must hold one tensor unless boxes_per_image; got ",
        tensors);

  const int64_t columns = per_image || batch_indices ? 4 : 5;
  std::vector<BoxRows> result(tensors);
  for (int64_t i = 0; i < tensors; ++i) {
    const TensorView view = call.view("boxes", boxes[i]);
    check(is_table(view, columns), "boxes must be [K, 5]",
          takes_batch_indices ? ", a list of [L, 4], or [K, 4] with batch_indices"
                              : " or a list of [L, 4]",
          "; got ", per_image ? "a list with " : "", view.sizes,
          batch_indices ? " with batch_indices" : "");
    BoxRows& rows = result[i];
    rows.corners = checked_numbers(check, "boxes", view);
    rows.first_column = columns == 5;
    rows.image = i;
    if (columns == 5) rows.indices = rows.corners;
    if (batch_indices)
      rows.indices = checked_one_per_box(call, "batch_indices", *batch_indices, view.sizes[0]);
  }
  return result;
}

// `features` gives the batch, channels and type that all of params.levels share.
template <class Backend>
Tensor pool(const Call& call, Params params, const TensorView& features,
            const BoxArguments& box_arguments, const OutputArguments& output) {
  const Check& check = call.check;
  const Backend backend(call);
  check(output.height >= 1 && output.width >= 1 && output.height < kAxisLimit &&
            output.width < kAxisLimit,
        "output_size must be at least 1 and below 2^24; got (", output.height, ", ", output.width,
        ")");
  params.dtype = features.dtype;
  params.images = features.sizes[0];
  params.channels = features.sizes[1];
  params.output_height = static_cast<int>(output.height);
  params.output_width = static_cast<int>(output.width);
  params.channels_last = output.channels_last;
  params.output_type = dtype_of(output.type);

  const std::vector<BoxRows> boxes = checked_boxes(call, box_arguments, params.images);
  for (const BoxRows& rows : boxes) {
    check(!__builtin_add_overflow(params.box_count, rows.corners.rows, &params.box_count),
          "the number of boxes overflows");
  }
  for (int64_t i = 0; i < (params.image_maps ? params.images : params.level_count); ++i) {
    const FeatureMap& map = (params.image_maps ? params.image_maps : params.levels)[i];
    check(params.box_count == 0 || (map.height > 0 && map.width > 0),
          "boxes cannot be pooled from an empty map; got height ", map.height, " and width ",
          map.width);
  }

  const int64_t sizes[] = {params.box_count, params.channels, output.height, output.width};
  Tensor result = call.allocate({sizes, 4}, output.type, output.channels_last);
  params.output = result.mutable_data_ptr();
  if (params.box_count > 0 && params.channels > 0) run(backend.context(), params, boxes);
  return result;
}

inline Sampling checked_align_sampling(const Check& check, const std::string& mode, int64_t ratio,
                                       bool aligned) {
  check(mode == "avg" || mode == "max" || mode == "onnx_max",
        "mode must be 'avg', 'max' or 'onnx_max'; got '", mode, "'");
  check(ratio <= kMaxSamplingRatio, "sampling_ratio must be at most ", kMaxSamplingRatio, "; got ",
        ratio);
  const Method method = mode == "avg"   ? Method::kAverage
                        : mode == "max" ? Method::kSampleMax
                                        : Method::kCornerMax;
  return {method, aligned, static_cast<int>(larger<int64_t>(ratio, 0))};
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
  return pool<Backend>(call, params, map, {boxes, boxes_per_image, batch_indices},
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
  const TensorView map = call.view("input", input);
  check(is_floating(map.dtype), "input must be float32, float64, float16 or bfloat16; got ",
        TypeName{map.scalar_type});
  check(mode == "max" || mode == "bilinear", "mode must be 'max' or 'bilinear'; got '", mode, "'");
  check(mode == "max" || spatial_scale == 1,
        "spatial_scale must be 1 in mode 'bilinear', whose boxes are normalised to [0, 1]; got ",
        spatial_scale);
  Params params{};
  params.levels[params.level_count++] = checked_map(check, "input", map, spatial_scale);
  params.sampling.method = mode == "max" ? Method::kPixelMax : Method::kBilinear;
  return pool<Backend>(call, params, map, {boxes, boxes_per_image, batch_indices},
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
  return pool<Backend>(call, params, first, {boxes, boxes_per_image, std::nullopt, false},
                       {output_height, output_width, channels_last, first.scalar_type});
}

}  // namespace torch_ops::region_pool
