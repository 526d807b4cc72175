// heatmaps_to_keypoints: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <tuple>

#include "binding/boxes.h"
#include "binding/images.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/images/keypoints/params.h"

namespace torch_ops::keypoints {

template <class Backend>
std::tuple<Tensor, Tensor> heatmaps_to_keypoints(const Tensor& maps, const Tensor& rois) {
  const Call call("heatmaps_to_keypoints", maps);
  const Check& check = call.check;
  const Backend backend(call);
  const TensorView view = call.view("maps", maps);
  check(view.rank() == 4 && is_side(view.sizes[2], 1) && is_side(view.sizes[3], 1),
        "maps must be [K, P, h, w], with sides from 1 to below 2^24; got ", view.sizes);
  check(is_floating(view.dtype), "maps must have a floating type; got ",
        TypeName{view.scalar_type});
  const Table boxes = checked_box_table(call, "rois", rois);
  check(boxes.count == view.sizes[0], "rois must have ", view.sizes[0], " rows, as maps has; got ",
        boxes.count);

  const int64_t sizes[] = {boxes.count, view.sizes[1], 3};
  const Result points = backend.result({{sizes, 3}, ScalarType::Float});
  const Result scores = backend.result({{sizes, 2}, ScalarType::Float});
  Params params;
  params.maps = image_of(view);
  params.box_stride = view.strides[0];
  params.keypoints = view.sizes[1];
  params.boxes = boxes;
  params.points = points.data<float>();
  params.scores = scores.data<float>();
  if (!scores.is_empty()) run(backend.context(), params);
  return {points.tensor(), scores.tensor()};
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add("heatmaps_to_keypoints(Tensor maps, Tensor rois) -> (Tensor, Tensor)",
                TORCH_BOX(&heatmaps_to_keypoints<Backend>));
}

}  // namespace torch_ops::keypoints
