// resize_batch: check the arguments, place the images, and fill the kernels' parameters.
#pragma once

#include <tuple>

#include "binding/images.h"
#include "binding/interpolate.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/images/batch/params.h"

namespace torch_ops::batch {

struct Size {
  int64_t height, width;
};

// As large as fits with its aspect kept. Sides round as Python's do, halves to even.
inline Size fitted(const resample::Image& image, Size canvas) {
  const double ratio =
      smaller(1.0 * canvas.height / image.height, 1.0 * canvas.width / image.width);
  const auto side = [&](int pixels) { return larger<int64_t>(std::llrint(pixels * ratio), 1); };
  return {side(image.height), side(image.width)};
}

inline Range<int> window(int64_t side, int64_t canvas, bool centred) {
  const int64_t begin = centred ? (canvas - side) / 2 : 0;
  return {static_cast<int>(begin), static_cast<int>(begin + side)};
}

inline void check_image(const Check& check, const TensorView& view, bool is_listed) {
  const int64_t rank = is_listed ? 3 : 4;
  check(view.rank() == rank, "images must be [N, C, H, W] or a list of [C, H, W]; got ",
        is_listed ? "a list with " : "", view.sizes);
  check(view.sizes[rank - 3] > 0 && is_side(view.sizes[rank - 2], 1) &&
            is_side(view.sizes[rank - 1], 1),
        "images must have a channel, and sides from 1 to below 2^24; got ", view.sizes);
}

inline void set_borders(const Check& check, Params& params, const std::vector<double>& fill) {
  check_channel_values(check, "fill", fill, params.channels);
  params.border_count = larger(static_cast<int>(fill.size()), params.epilogue.count);
  for (int i = 0; i < params.border_count; ++i) {
    const double value = fill[i % fill.size()];
    check(params.epilogue.dtype != DType::kUInt8 || (value >= 0 && value <= 255),
          "fill must be from 0 to 255 for a uint8 result; got ", value);
    params.borders[i] = value * params.epilogue.gain<double>(i) + params.epilogue.bias<double>(i);
  }
}

template <class Backend>
std::tuple<Tensor, Tensor> resize_batch(const std::vector<Tensor>& images, bool images_are_listed,
                                        int64_t output_height, int64_t output_width,
                                        const std::optional<std::vector<int64_t>>& sizes,
                                        bool center, const ChannelValues& fill,
                                        const ChannelValues& mean, const ChannelValues& deviation,
                                        bool antialias, bool flip_channels, ScalarType dtype,
                                        bool channels_last, const std::string& dtype_name) {
  const Check check{"resize_batch"};
  dtype = result_type(check, dtype, dtype_name);
  check_image_count(check, images.size(), images_are_listed);
  const Call call(check.op, images[0]);
  const Backend backend(call);
  const TensorView first = call.view("images", images[0]);
  check_image(check, first, images_are_listed);
  check_size(check, "output_size", output_height, output_width, 1);

  Params params{};
  params.count = images_are_listed ? images.size() : first.sizes[0];
  params.channels = first.sizes[first.rank() - 3];
  params.image_bytes = images_are_listed ? 0 : first.strides[0] * first.element_bytes;
  params.antialias = antialias;
  params.rounding = torchs_rounding(call.device, antialias);
  params.flips_channels = flip_channels;
  params.epilogue = checked_normalisation(check, first, mean, deviation, dtype);
  if (fill) set_borders(check, params, *fill);
  if (sizes) {
    check(sizes->size() % 2 == 0 && static_cast<int64_t>(sizes->size() / 2) == params.count,
          "sizes must hold a (height, width) for each of ", params.count, " images; got ",
          sizes->size() / 2.0);
  }

  std::vector<Placed> placed(images_are_listed || sizes ? params.count : 1);
  for (size_t i = 0; i < placed.size(); ++i) {
    const TensorView view = images_are_listed ? call.view("images", images[i]) : first;
    check_image(check, view, images_are_listed);
    check_agreement(check, first, view, i);
    const resample::Image image = image_of(view);
    const auto [height, width] = sizes ? Size{(*sizes)[2 * i], (*sizes)[2 * i + 1]}
                                       : fitted(image, {output_height, output_width});
    check(height >= 1 && width >= 1 && height <= output_height && width <= output_width,
          "sizes must be at least 1 and fit output_size, (", output_height, ", ", output_width,
          "); got (", height, ", ", width, ") for image ", i);
    placed[i] = params.in_batch(
        {image, window(height, output_height, center), window(width, output_width, center)}, i);
  }

  const int64_t shape[] = {params.count, params.channels, output_height, output_width};
  const int64_t table_shape[] = {params.count, 4};
  const Result result = backend.result({{shape, 4}, dtype, channels_last});
  const Result placements = backend.result({{table_shape, 2}, ScalarType::Float});
  params.output = result.data();
  params.height = static_cast<int>(output_height);
  params.width = static_cast<int>(output_width);
  params.channels_last = channels_last && params.channels > 1;
  params.placements = placements.data<float>();
  if (!result.is_empty()) run(backend.context(), params, placed);
  return {result.tensor(), placements.tensor()};
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add_with_out<TORCH_BOX(&resize_batch<Backend>)>(
      "resize_batch(Tensor[] images, bool images_are_listed, SymInt output_height, SymInt "
      "output_width, SymInt[]? sizes, bool center, float[]? fill, float[]? mean, float[]? std, "
      "bool antialias, bool flip_channels, ScalarType dtype, bool channels_last, str "
      "dtype_name=\"\") -> (Tensor, Tensor)");
}

}  // namespace torch_ops::batch
