// resized_crops: region pooling with a resampling filter, a normalisation and a choice of type.
#pragma once

#include "binding/images.h"
#include "binding/operators.h"
#include "binding/pooling.h"
#include "ops/images/crops/params.h"

namespace torch_ops::crops {

using namespace pool;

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
                     int64_t output_width, const ChannelValues& mean,
                     const ChannelValues& deviation, bool antialias, ScalarType dtype,
                     bool channels_last, const std::string& dtype_name) {
  const Check check{"resized_crops"};
  dtype = result_type(check, dtype, dtype_name);
  const auto count = static_cast<int64_t>(images.size());
  check_image_count(check, count, images_are_listed);
  const Call call(check.op, images[0]);
  OneImage first_shape, shape;
  TensorView first = call.view("images", images[0]);
  if (images_are_listed) first = first_shape.as_batch(check, first, count);

  Params params{};
  params.levels[params.level_count++] = checked_map(check, "images", first, 1);
  std::vector<FeatureMap> maps(images_are_listed ? count : 0);
  for (size_t i = 0; i < maps.size(); ++i) {
    const TensorView image = shape.as_batch(check, call.view("images", images[i]), count);
    check_agreement(check, first, image, i);
    maps[i] = checked_map(check, "images", image, 1);
  }
  if (images_are_listed) params.image_maps = maps.data();
  params.sampling.method = Method::kResize;
  params.sampling.antialias = antialias;
  params.epilogue = checked_normalisation(check, first, mean, deviation, dtype);
  return pool_regions<Backend>(call, params, first, {boxes, boxes_per_image, std::nullopt, false},
                               {output_height, output_width, channels_last, dtype}, crop);
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add_with_out<TORCH_BOX(&resized_crops<Backend>)>(
      "resized_crops(Tensor[] images, bool images_are_listed, Tensor[] boxes, bool "
      "boxes_per_image, SymInt output_height, SymInt output_width, float[]? mean, float[]? std, "
      "bool antialias, ScalarType dtype, bool channels_last, str dtype_name=\"\") -> Tensor");
}

}  // namespace torch_ops::crops
