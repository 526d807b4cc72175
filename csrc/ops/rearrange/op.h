// depth_to_space, space_to_depth and their pixel_shuffle forms: check, allocate and plan the copy.
#pragma once

#include <string>

#include "binding/operators.h"
#include "binding/result.h"
#include "ops/rearrange/geometry.h"

namespace torch_ops::rearrange {

struct Request {
  bool to_space;
  bool channel_first;  // CRD: the deep channel is channel * block^axes + position in the block
  int64_t axes;        // spatial ones, which come last
  const char* block_name;
  int64_t block;
};

template <class Backend>
Tensor rearrange(const Call& call, const TensorView& input, const Request& request) {
  const Check& check = call.check;
  const Backend backend(call);
  const auto& [to_space, channel_first, axes, block_name, block] = request;
  const int64_t rank = input.rank(), channel_axis = rank - axes - 1;
  check(block >= 1 && block < kAxisLimit, block_name, " must be positive and below 2^24; got ",
        block);

  std::vector<int64_t> sizes(input.sizes.begin(), input.sizes.end());
  int64_t positions = 1;
  for (int64_t axis = channel_axis + 1; axis < rank; ++axis) {
    check(!__builtin_mul_overflow(positions, block, &positions), block_name, " ", block,
          " overflows the number of channels");
    check(to_space || sizes[axis] % block == 0, "input's spatial sizes must be divisible by ",
          block_name, " ", block, "; got ", input.sizes);
    check(sizes[axis] < kAxisLimit && (!to_space || sizes[axis] * block < kAxisLimit),
          "spatial sizes must be below 2^24, before and after; got ", input.sizes, " and ",
          block_name, " ", block);
    sizes[axis] = to_space ? sizes[axis] * block : sizes[axis] / block;
  }
  int64_t& channels = sizes[channel_axis];
  if (to_space) {
    check(channels % positions == 0, "input's channels must be divisible by ", block_name, "^",
          axes, " = ", positions, "; got ", input.sizes);
    channels /= positions;
  } else {
    check(!__builtin_mul_overflow(channels, positions, &channels), block_name, " ", block,
          " overflows the number of channels");
  }

  const Result result = backend.result(
      {{sizes.data(), rank}, input.scalar_type, channel_axis == 1 && input.is_channels_last()});
  if (result.is_empty()) return result.tensor();

  const TensorView output = call.view("output", result.tensor());
  const TensorView &deep = to_space ? input : output, &wide = to_space ? output : input;
  std::vector<Loop> loops;
  loops.reserve(rank + axes);
  const auto add = [&](int64_t size, int64_t deep_stride, int64_t wide_stride) {
    if (!request.to_space) std::swap(deep_stride, wide_stride);
    loops.push_back({size, deep_stride * input.element_bytes, wide_stride * input.element_bytes});
  };
  for (int64_t axis = 0; axis < channel_axis; ++axis)
    add(sizes[axis], deep.strides[axis], wide.strides[axis]);
  const int64_t wide_channels = wide.sizes[channel_axis], depth_stride = deep.strides[channel_axis];
  add(wide_channels, depth_stride * (channel_first ? positions : 1), wide.strides[channel_axis]);
  int64_t position_stride = depth_stride * (channel_first ? 1 : wide_channels);
  for (int64_t axis = rank - 1; axis > channel_axis; --axis, position_stride *= block) {
    add(deep.sizes[axis], deep.strides[axis], wide.strides[axis] * block);
    add(block, position_stride, wide.strides[axis]);
  }
  constexpr bool kForCpu = std::is_same_v<std::decay_t<decltype(backend.context())>, CpuContext>;
  run(backend.context(),
      make_plan(input.data, result.data(), std::move(loops), input.element_bytes, kForCpu));
  return result.tensor();
}

template <class Backend, bool kToSpace>
Tensor depth_and_space(const Tensor& input, int64_t block_size, const std::string& mode) {
  const Call call(kToSpace ? "depth_to_space" : "space_to_depth", input);
  const TensorView view = call.view("input", input);
  call.check(view.rank() >= 3 && view.rank() <= 5,
             "input must be [N, C, *spatial] with 1 to 3 spatial axes; got ", view.sizes);
  call.check(mode == "DCR" || mode == "CRD", "mode must be 'DCR' or 'CRD'; got '", mode, "'");
  return rearrange<Backend>(call, view,
                            {kToSpace, mode == "CRD", view.rank() - 2, "block_size", block_size});
}

template <class Backend, bool kToSpace>
Tensor shuffle_pixels(const Tensor& input, int64_t factor) {
  const Call call(kToSpace ? "pixel_shuffle" : "pixel_unshuffle", input);
  const TensorView view = call.view("input", input);
  call.check(view.rank() >= 3, "input must be [*, C, H, W]; got ", view.sizes);
  return rearrange<Backend>(
      call, view, {kToSpace, true, 2, kToSpace ? "upscale_factor" : "downscale_factor", factor});
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add_with_out<TORCH_BOX((&depth_and_space<Backend, true>))>(
      "depth_to_space(Tensor input, int block_size, str mode) -> Tensor");
  operators.add_with_out<TORCH_BOX((&depth_and_space<Backend, false>))>(
      "space_to_depth(Tensor input, int block_size, str mode) -> Tensor");
  operators.add_with_out<TORCH_BOX((&shuffle_pixels<Backend, true>))>(
      "pixel_shuffle(Tensor input, int upscale_factor) -> Tensor");
  operators.add_with_out<TORCH_BOX((&shuffle_pixels<Backend, false>))>(
      "pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor");
}

}  // namespace torch_ops::rearrange
