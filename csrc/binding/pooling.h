// What the operators on pool/ share: checking maps and boxes, and running.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "binding/boxes.h"
#include "binding/result.h"
#include "pool/params.h"

namespace torch_ops::pool {

struct BoxArguments {
  const std::vector<Tensor>& boxes;
  bool per_image;
  std::optional<Tensor> batch_indices;
  bool takes_batch_indices = true;
  int64_t coordinates = 4;  // of a box, after any image index
};

struct OutputArguments {
  int64_t height, width;
  bool channels_last;
  ScalarType type;
  bool is_position_sensitive = false;  // each bin has channels of its own in the map
};

inline FeatureMap checked_map(const Check& check, const char* name, const TensorView& map,
                              double scale) {
  check(map.rank() == 4, name, " must be 4-D, [N, C, H, W]; got ", map.sizes);
  check(map.sizes[2] < kAxisLimit && map.sizes[3] < kAxisLimit, name,
        " must have a height and width below 2^24; got ", map.sizes);
  check(scale > 0 && std::isfinite(scale), "spatial_scale must be positive and finite; got ",
        scale);
  FeatureMap result;
  result.data = map.data;
  result.image_stride = map.strides[0];
  result.channel_stride = map.strides[1];
  result.row_stride = map.strides[2];
  result.column_stride = map.strides[3];
  result.height = static_cast<int>(map.sizes[2]);
  result.width = static_cast<int>(map.sizes[3]);
  result.scale = scale;
  result.level = static_cast<float>(-std::log2(scale));
  return result;
}

inline std::vector<BoxRows> checked_boxes(const Call& call, const BoxArguments& arguments,
                                          int64_t images) {
  const Check& check = call.check;
  const auto& [boxes, per_image, batch_indices, takes_batch_indices, coordinates] = arguments;
  const auto tensors = static_cast<int64_t>(boxes.size());
  check(!per_image || tensors <= images, "boxes must hold at most one tensor per image; got ",
        tensors, " tensors for ", images, " images");
  check(!per_image || !batch_indices, "batch_indices goes with one [K, ", coordinates,
        "] tensor of boxes; got a list of boxes");
  check(per_image || tensors == 1, "boxes must hold one tensor unless boxes_per_image; got ",
        tensors);

  const bool has_index = !per_image && !batch_indices;
  std::vector<BoxRows> result(tensors);
  for (int64_t i = 0; i < tensors; ++i) {
    const TensorView view = call.view("boxes", boxes[i]);
    if (!is_table(view, coordinates + has_index)) {
      const std::string plain = std::to_string(coordinates) + "]";
      check.fail("boxes must be [K, ", coordinates + 1, "]",
                 takes_batch_indices
                     ? ", a list of [L, " + plain + ", or [K, " + plain + " with batch_indices"
                     : " or a list of [L, " + plain,
                 "; got ", per_image ? "a list with " : "", view.sizes,
                 batch_indices ? " with batch_indices" : "");
    }
    BoxRows& rows = result[i];
    rows.corners = checked_table(check, "boxes", view);
    rows.first_column = has_index;
    rows.image = i;
    if (has_index) rows.indices = rows.corners;
    if (batch_indices)
      rows.indices = checked_one_per_box(call, "batch_indices", *batch_indices, view.sizes[0]);
  }
  return result;
}

inline Destination dense_destination(void* data, int64_t channels, const OutputArguments& output) {
  Destination destination;
  destination.data = data;
  destination.height = static_cast<int>(output.height);
  destination.width = static_cast<int>(output.width);
  destination.channels_last = output.channels_last;
  destination.box_stride = channels * destination.bins();
  destination.channel_stride = output.channels_last ? 1 : destination.bins();
  destination.bin_stride = output.channels_last ? channels : 1;
  return destination;
}

template <class Backend>
using Kernel = void (*)(decltype(std::declval<Backend>().context()), const Params&,
                        const std::vector<BoxRows>&);

// `features` gives the batch, channels and type that all of params.levels share.
template <class Backend>
Tensor pool_regions(const Call& call, Params params, const TensorView& features,
                    const BoxArguments& box_arguments, const OutputArguments& output,
                    Kernel<Backend> kernel = run) {
  const Check& check = call.check;
  const Backend backend(call);
  check(output.height >= 1 && output.width >= 1 && output.height < kAxisLimit &&
            output.width < kAxisLimit,
        "output_size must be at least 1 and below 2^24; got (", output.height, ", ", output.width,
        ")");
  params.dtype = features.dtype;
  params.images = features.sizes[0];
  params.channels = features.sizes[1];
  if (output.is_position_sensitive) {
    const int64_t bins = output.height * output.width;
    check(params.channels % bins == 0, "input's channels must be divisible by the ", bins,
          " bins of output_size (", output.height, ", ", output.width, "); got ", features.sizes);
    params.channels /= bins;
  }
  params.epilogue.dtype = dtype_of(output.type);

  const std::vector<BoxRows> boxes = checked_boxes(call, box_arguments, params.images);
  for (const BoxRows& rows : boxes) {
    check(!__builtin_add_overflow(params.box_count, rows.corners.count, &params.box_count),
          "the number of boxes overflows");
  }
  for (auto [map, end] = params.maps(); map != end; ++map) {
    check(params.box_count == 0 || (map->height > 0 && map->width > 0),
          "boxes cannot be pooled from an empty map; got height ", map->height, " and width ",
          map->width);
  }

  const int64_t sizes[] = {params.box_count, params.channels, output.height, output.width};
  const Result result = backend.result({{sizes, 4}, output.type, output.channels_last});
  if (params.box_count == 0 || params.channels == 0) return result.tensor();
  params.output = dense_destination(result.data(), params.channels, output);
  kernel(backend.context(), params, boxes);
  return result.tensor();
}

}  // namespace torch_ops::pool
