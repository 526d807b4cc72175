// nms and batched_nms: check the arguments and fill the kernels' parameters.
#pragma once

#include <optional>

#include "binding/boxes.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/boxes/nms/params.h"

namespace torch_ops::nms {

template <class Backend>
Tensor keep_best(const char* op, const Tensor& boxes, const Tensor& scores, const Tensor* groups,
                 double iou_threshold, std::optional<int64_t> max_output) {
  const Call call(op, boxes);
  const Backend backend(call);
  Params params{};
  params.boxes = checked_box_table(call, "boxes", boxes);
  const int64_t count = params.boxes.count;
  call.check(count < select::kBoxLimit, "boxes must number fewer than 2^30; got ", count);
  params.scores = checked_one_per_box(call, "scores", scores, count);
  if (groups) params.groups = checked_one_per_box(call, "idxs", *groups, count);
  check_iou_threshold(call.check, "iou_threshold", iou_threshold);
  call.check(max_output.value_or(0) >= 0, "max_output must be at least 0, or None; got ",
             max_output.value_or(0));
  params.threshold = iou_threshold;
  params.max_kept = smaller(max_output.value_or(count), count);

  std::optional<Result> result;
  const auto make_result = [&](int64_t length) {
    result = backend.result({{&length, 1}, ScalarType::Long});
    return result->data<int64_t>();
  };
  if (params.max_kept == 0) {
    make_result(0);
  } else {
    run(backend.context(), params, make_result);
  }
  return result->tensor();
}

template <class Backend>
Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
           std::optional<int64_t> max_output) {
  return keep_best<Backend>("nms", boxes, scores, nullptr, iou_threshold, max_output);
}

template <class Backend>
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, std::optional<int64_t> max_output) {
  return keep_best<Backend>("batched_nms", boxes, scores, &idxs, iou_threshold, max_output);
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add("nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output) -> Tensor",
                TORCH_BOX(&nms<Backend>));
  operators.add(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, int? max_output) "
      "-> Tensor",
      TORCH_BOX(&batched_nms<Backend>));
}

}  // namespace torch_ops::nms
