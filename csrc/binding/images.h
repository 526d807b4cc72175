// Checks that the operators on images share.
#pragma once

#include <cmath>
#include <optional>

#include "binding/tensor.h"
#include "pool/resample/axis.h"
#include "pool/result.h"

namespace torch_ops {

using ChannelValues = std::optional<std::vector<double>>;

inline bool is_side(int64_t size, int64_t least) { return size >= least && size < kAxisLimit; }

inline void check_size(const Check& check, const char* name, int64_t height, int64_t width,
                       int64_t least) {
  check(is_side(height, least) && is_side(width, least), name, " must be at least ", least,
        " and below 2^24; got (", height, ", ", width, ")");
}

// The last three axes of a view whose sides have been checked.
inline resample::Image image_of(const TensorView& view) {
  const int64_t first = view.rank() - 3;
  resample::Image image;
  image.data = view.data;
  image.channel_stride = view.strides[first];
  image.row_stride = view.strides[first + 1];
  image.column_stride = view.strides[first + 2];
  image.height = static_cast<int>(view.sizes[first + 1]);
  image.width = static_cast<int>(view.sizes[first + 2]);
  image.dtype = view.dtype;
  return image;
}

// Exports name the type, since older versions of AOTInductor pass on the wrong ScalarType.
inline ScalarType result_type(const Check& check, ScalarType dtype, const std::string& name) {
  return name.empty() ? dtype : type_named(check, name);
}

inline void check_image_count(const Check& check, int64_t tensors, bool are_listed) {
  check(tensors == 1 || (are_listed && tensors > 1),
        "images must be one batch, or a list of at least one image; got ", tensors, " tensors");
}

// Both are [..., C, H, W].
inline void check_agreement(const Check& check, const TensorView& first, const TensorView& image,
                            int64_t index) {
  const int64_t expected = first.sizes[first.rank() - 3], channels = image.sizes[image.rank() - 3];
  check(channels == expected && image.dtype == first.dtype,
        "images must agree in channels and type; got ", expected, " of ",
        TypeName{first.scalar_type}, " in the first, and ", channels, " of ",
        TypeName{image.scalar_type}, " in image ", index);
}

inline void check_channel_values(const Check& check, const char* name,
                                 const std::vector<double>& values, int64_t channels) {
  const auto count = static_cast<int64_t>(values.size());
  check(count == 1 || count == channels, name, " must hold one value, or ", channels,
        ", one per channel; got ", count);
  check(count <= pool::kMaxNormalisedChannels, name, " must hold at most ",
        pool::kMaxNormalisedChannels, " values; got ", count);
  for (const double value : values)
    check(std::isfinite(value), name, " must be finite; got ", value);
}

// From the values of [..., C, H, W] images to those of a result of type `dtype`.
inline pool::Epilogue checked_normalisation(const Check& check, const TensorView& images,
                                            const ChannelValues& mean,
                                            const ChannelValues& deviation, ScalarType dtype) {
  const bool from_pixels = images.dtype == DType::kUInt8, to_pixels = dtype == ScalarType::Byte;
  check(from_pixels || is_floating(images.dtype), "images must be uint8 or floating; got ",
        TypeName{images.scalar_type});
  check(is_floating(dtype_of(dtype)) || (to_pixels && from_pixels),
        "dtype must be floating, or uint8 for uint8 images; got ", TypeName{dtype});
  check(!to_pixels || (!mean && !deviation), "mean and std need a floating dtype; got uint8");

  const int64_t channels = images.sizes[images.rank() - 3];
  const double full_scale = from_pixels && !to_pixels ? 255 : 1;
  const std::vector<double> means = mean.value_or(std::vector{0.0}),
                            deviations = deviation.value_or(std::vector{1.0});
  check_channel_values(check, "mean", means, channels);
  check_channel_values(check, "std", deviations, channels);
  for (const double value : deviations) check(value != 0, "std must not be zero");

  pool::Epilogue result{};
  result.dtype = dtype_of(dtype);
  result.gains[0] = 1;
  if (mean || deviation || full_scale != 1)
    result.count = static_cast<int>(larger(means.size(), deviations.size()));
  for (int i = 0; i < result.count && channels > 0; ++i) {
    result.gains[i] = 1 / (full_scale * deviations[i % deviations.size()]);
    result.biases[i] = -means[i % means.size()] / deviations[i % deviations.size()];
  }
  return result;
}

}  // namespace torch_ops
