// resized_crops: region pooling with a resampling filter, a normalisation and a choice of type.
#pragma once

#include "binding/operators.h"
#include "binding/pooling.h"

namespace torch_ops::crops {

using namespace pool;
using Values = std::optional<std::vector<double>>;

inline Epilogue checked_normalisation(const Check& check, const Values& mean,
                                      const Values& deviation, int64_t channels,
                                      double full_scale) {
  const std::vector<double> means = mean.value_or(std::vector{0.0}),
                            deviations = deviation.value_or(std::vector{1.0});
  for (const auto* values : {&means, &deviations}) {
    const auto count = static_cast<int64_t>(values->size());
    const char* name = values == &means ? "mean" : "std";
    check(count == 1 || count == channels, name, " must hold one value, or ", channels,
          ", one per channel; got ", count);
    check(count <= kMaxNormalisedChannels, name, " must hold at most ", kMaxNormalisedChannels,
          " values; got ", count);
    for (const double value : *values) {
      check(std::isfinite(value), name, " must be finite; got ", value);
      check(values == &means || value != 0, "std must not be zero");
    }
  }
  Epilogue result{};
  if (mean || deviation || full_scale != 1)
    result.count = static_cast<int>(larger(means.size(), deviations.size()));
  for (int i = 0; i < result.count && channels > 0; ++i) {
    result.gains[i] = 1 / (full_scale * deviations[i % deviations.size()]);
    result.biases[i] = -means[i % means.size()] / deviations[i % deviations.size()];
  }
  return result;
}

// Views [C, H, W] as a batch whose every image is that one.
struct OneImage {
  int64_t sizes[4], strides[4];

  TensorView as_batch(const Check& check, TensorView view, int64_t images) {
    check(view.rank() == 3, "images must be [N, C, H, W] or a list of [C, H, W]; got a list with ",
          view.sizes);
    sizes[0] = images;
    strides[0] = 0;
    std::copy_n(view.sizes.begin(), 3, sizes + 1);
    std::copy_n(view.strides.begin(), 3, strides + 1);
    view.sizes = {sizes, 4};
    view.strides = {strides, 4};
    return view;
  }
};

template <class Backend>
Tensor resized_crops(const std::vector<Tensor>& images, bool images_are_listed,
                     const std::vector<Tensor>& boxes, bool boxes_per_image, int64_t output_height,
                     int64_t output_width, const Values& mean, const Values& deviation,
                     bool antialias, ScalarType dtype, bool channels_last,
                     const std::string& dtype_name) {
  const Check check{"resized_crops"};
  // Exports name the type, since older versions of AOTInductor pass on the wrong ScalarType.
  if (!dtype_name.empty()) dtype = type_named(check, dtype_name);
  const auto count = static_cast<int64_t>(images.size());
  check(count == 1 || (images_are_listed && count > 1),
        "images must be one batch, or a list of at least one image; got ", count, " tensors");
  const Call call(check.op, images[0]);
  OneImage first_shape, shape;
  TensorView first = call.view("images", images[0]);
  if (images_are_listed) first = first_shape.as_batch(check, first, count);
  const bool from_pixels = first.dtype == DType::kUInt8, to_pixels = dtype == ScalarType::Byte;
  check(from_pixels || is_floating(first.dtype), "images must be uint8 or floating; got ",
        TypeName{first.scalar_type});
  check(is_floating(dtype_of(dtype)) || (to_pixels && from_pixels),
        "dtype must be floating, or uint8 for uint8 images; got ", TypeName{dtype});
  check(!to_pixels || (!mean && !deviation), "mean and std need a floating dtype; got uint8");

  Params params{};
  params.levels[params.level_count++] = checked_map(check, "images", first, 1);
  std::vector<FeatureMap> maps(images_are_listed ? count : 0);
  for (size_t i = 0; i < maps.size(); ++i) {
    const TensorView image = shape.as_batch(check, call.view("images", images[i]), count);
    check(image.sizes[1] == first.sizes[1] && image.dtype == first.dtype,
          "images must agree in channels and type; got ", first.sizes[1], " of ",
          TypeName{first.scalar_type}, " in the first, and ", image.sizes[1], " of ",
          TypeName{image.scalar_type}, " in image ", i);
    maps[i] = checked_map(check, "images", image, 1);
  }
  if (images_are_listed) params.image_maps = maps.data();
  params.sampling.method = Method::kResize;
  params.sampling.antialias = antialias;
  params.epilogue = checked_normalisation(check, mean, deviation, first.sizes[1],
                                          from_pixels && !to_pixels ? 255 : 1);
  return pool_regions<Backend>(call, params, first, {boxes, boxes_per_image, std::nullopt, false},
                               {output_height, output_width, channels_last, dtype});
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "resized_crops(Tensor[] images, bool images_are_listed, Tensor[] boxes, bool "
      "boxes_per_image, SymInt output_height, SymInt output_width, float[]? mean, float[]? std, "
      "bool antialias, ScalarType dtype, bool channels_last, str dtype_name=\"\") -> Tensor",
      TORCH_BOX(&resized_crops<Backend>));
}

}  // namespace torch_ops::crops
