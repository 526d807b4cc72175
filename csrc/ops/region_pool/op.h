// roi_align and roi_pool: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "binding/tensor.h"
#include "ops/region_pool/params.h"

namespace torch_ops::region_pool {

inline constexpr int64_t kMaxSamplingRatio = 1024;

struct BoxArguments {
  const std::vector<Tensor>& boxes;
  bool per_image;
  const std::optional<Tensor>& batch_indices;
};

struct OutputArguments {
  int64_t height, width;
  bool channels_last;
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
          scale};
}

inline std::vector<BoxRows> checked_boxes(const Call& call, const BoxArguments& arguments,
                                          int64_t images) {
  const Check& check = call.check;
  const auto& [boxes, per_image, batch_indices] = arguments;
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
    check(view.rank() == 2 && view.sizes[1] == columns,
          "boxes must be [K, 5], a list of [L, 4], or [K, 4] with batch_indices; got ",
          per_image ? "a list with " : "", view.sizes, batch_indices ? " with batch_indices" : "");
    check(is_real(view.dtype), "boxes must have a floating or integer type; got ",
          TypeName{view.scalar_type});
    BoxRows& rows = result[i];
    rows.count = view.sizes[0];
    rows.corners = view.data;
    rows.corner_type = view.dtype;
    rows.row_stride = view.strides[0];
    rows.column_stride = view.strides[1];
    rows.first_corner = (columns - 4) * view.strides[1];
    rows.image = i;
    if (per_image) continue;

    const TensorView indices = batch_indices ? call.view("batch_indices", *batch_indices) : view;
    if (batch_indices) {
      check(indices.rank() == 1 && indices.sizes[0] == rows.count, "batch_indices must be [",
            rows.count, "], one per box; got ", indices.sizes);
      check(is_real(indices.dtype), "batch_indices must have an integer or floating type; got ",
            TypeName{indices.scalar_type});
    }
    rows.indices = indices.data;
    rows.index_type = indices.dtype;
    rows.index_stride = indices.strides[0];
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

  const std::vector<BoxRows> boxes = checked_boxes(call, box_arguments, params.images);
  for (const BoxRows& rows : boxes) {
    check(!__builtin_add_overflow(params.box_count, rows.count, &params.box_count),
          "the number of boxes overflows");
  }
  for (int level = 0; level < params.level_count; ++level) {
    const FeatureMap& map = params.levels[level];
    check(params.box_count == 0 || (map.height > 0 && map.width > 0),
          "boxes cannot be pooled from an empty map; got height ", map.height, " and width ",
          map.width);
  }

  const int64_t sizes[] = {params.box_count, params.channels, output.height, output.width};
  const ScalarType type = is_floating(features.dtype) ? features.scalar_type : ScalarType::Float;
  Tensor result = call.allocate({sizes, 4}, type, output.channels_last);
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
                       {output_height, output_width, channels_last});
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
                       {output_height, output_width, channels_last});
}

}  // namespace torch_ops::region_pool
