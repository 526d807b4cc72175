// box_iou and match_boxes: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include "binding/boxes.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {

template <class Backend>
Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2) {
  const Call call("box_iou", boxes1);
  const Backend backend(call);
  IouParams params{
      {checked_box_table(call, "boxes1", boxes1), checked_box_table(call, "boxes2", boxes2)},
      nullptr};
  const int64_t sizes[] = {params.first.count, params.second.count};
  const Result result =
      backend.result({{sizes, 2}, params.gives_double() ? ScalarType::Double : ScalarType::Float});
  params.output = result.data();
  if (!result.is_empty()) run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
Tensor match_boxes(const Tensor& gt_boxes, const Tensor& anchors, double high_threshold,
                   double low_threshold, bool allow_low_quality_matches) {
  const Call call("match_boxes", gt_boxes);
  const Backend backend(call);
  const Pairs pairs{checked_box_table(call, "gt_boxes", gt_boxes),
                    checked_box_table(call, "anchors", anchors)};
  call.check(pairs.first.count < (1 << 30), "gt_boxes must number fewer than 2^30; got ",
             pairs.first.count);
  check_iou_threshold(call.check, "high_threshold", high_threshold);
  check_iou_threshold(call.check, "low_threshold", low_threshold);
  call.check(low_threshold <= high_threshold, "low_threshold must be at most high_threshold, ",
             high_threshold, "; got ", low_threshold);
  const Result result = backend.result({{&pairs.second.count, 1}, ScalarType::Long});
  const MatchParams params{pairs, high_threshold, low_threshold, allow_low_quality_matches,
                           result.data<int64_t>()};
  if (!result.is_empty()) run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add("box_iou(Tensor boxes1, Tensor boxes2) -> Tensor", TORCH_BOX(&box_iou<Backend>));
  operators.add(
      "match_boxes(Tensor gt_boxes, Tensor anchors, float high_threshold, float low_threshold, "
      "bool allow_low_quality_matches) -> Tensor",
      TORCH_BOX(&match_boxes<Backend>));
}

}  // namespace torch_ops::overlap
