// nms, batched_nms and soft_nms: check the arguments and fill the kernels' parameters.
#pragma once

#include <optional>
#include <tuple>

#include "binding/formats.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/boxes/nms/params.h"

namespace torch_ops::nms {

inline Params checked_params(const Call& call, const Tensor& boxes, const Tensor& scores,
                             const Tensor* groups, double iou_threshold,
                             std::optional<int64_t> max_output, const std::string& fmt) {
  Params params{};
  params.boxes = checked_boxes(call.check, "boxes", call.view("boxes", boxes),
                               checked_format(call.check, fmt));
  const int64_t count = params.boxes.count;
  call.check(count < select::kBoxLimit, "boxes must number fewer than 2^30; got ", count);
  params.scores = checked_one_per_box(call, "scores", scores, count);
  if (groups) params.groups = checked_one_per_box(call, "idxs", *groups, count);
  check_iou_threshold(call.check, "iou_threshold", iou_threshold);
  call.check(max_output.value_or(0) >= 0, "max_output must be at least 0, or None; got ",
             max_output.value_or(0));
  params.threshold = iou_threshold;
  params.max_kept = smaller(max_output.value_or(count), count);
  return params;
}

template <class Backend>
Tensor keep_best(const char* op, const Tensor& boxes, const Tensor& scores, const Tensor* groups,
                 double iou_threshold, std::optional<int64_t> max_output, const std::string& fmt) {
  const Call call(op, boxes);
  const Backend backend(call);
  const Params params = checked_params(call, boxes, scores, groups, iou_threshold, max_output, fmt);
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
           std::optional<int64_t> max_output, std::string fmt) {
  return keep_best<Backend>("nms", boxes, scores, nullptr, iou_threshold, max_output, fmt);
}

template <class Backend>
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, std::optional<int64_t> max_output, std::string fmt) {
  return keep_best<Backend>("batched_nms", boxes, scores, &idxs, iou_threshold, max_output, fmt);
}

// The scores come first, as in torch.topk: the first result decides whether a gradient is refused.
template <class Backend>
std::tuple<Tensor, Tensor> soft_nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                                    double sigma, double min_score, std::string method,
                                    std::optional<Tensor> idxs, std::optional<int64_t> max_output,
                                    std::string fmt) {
  const Call call("soft_nms", boxes);
  const Backend backend(call);
  const SoftParams params{
      checked_params(call, boxes, scores, idxs ? &*idxs : nullptr, iou_threshold, max_output, fmt),
      sigma, min_score, method == "gaussian"};
  call.check(params.is_gaussian || method == "linear",
             "method must be 'linear' or 'gaussian'; got '", method, "'");
  call.check(!params.is_gaussian || sigma > 0, "sigma must be above 0; got ", sigma);
  call.check(!std::isnan(min_score), "min_score must be a number; got ", min_score);

  std::optional<Result> new_scores, indices;
  const auto make_result = [&](int64_t length) {
    const bool is_double = params.gives_double();
    new_scores = backend.result({{&length, 1}, is_double ? ScalarType::Double : ScalarType::Float});
    indices = backend.result({{&length, 1}, ScalarType::Long});
    return SoftResult{new_scores->data(), indices->data<int64_t>(), is_double};
  };
  if (params.max_kept == 0) {
    make_result(0);
  } else {
    run(backend.context(), params, MakeSoftResult(make_result));
  }
  return {new_scores->tensor(), indices->tensor()};
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output, str fmt='xyxy') -> "
      "Tensor",
      TORCH_BOX(&nms<Backend>));
  operators.add(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, int? max_output, "
      "str fmt='xyxy') -> Tensor",
      TORCH_BOX(&batched_nms<Backend>));
  operators.add(
      "soft_nms(Tensor boxes, Tensor scores, float iou_threshold, float sigma, float min_score, "
      "str method, Tensor? idxs, int? max_output, str fmt) -> (Tensor scores, Tensor indices)",
      TORCH_BOX(&soft_nms<Backend>));
}

}  // namespace torch_ops::nms
