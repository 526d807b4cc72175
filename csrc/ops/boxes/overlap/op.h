// The IoU operators and match_boxes: check the arguments, allocate, and fill the kernels'
// parameters.
#pragma once

#include "binding/formats.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {

// Fills in the leading axes of `params`, and returns the sizes of the result.
inline std::vector<int64_t> broadcast_leading(const Check& check, const TensorView& first,
                                              const TensorView& second, IouParams& params) {
  const int64_t rank = larger<int64_t>(larger(first.rank(), second.rank()), 2);
  std::vector<int64_t> sizes(rank);
  sizes[rank - 2] = params.first.count;
  sizes[rank - 1] = params.second.count;
  for (int64_t back = 3; back <= rank; ++back) {
    const auto size_of = [back](const TensorView& view) {
      return back <= view.rank() ? view.sizes[view.rank() - back] : 1;
    };
    const auto step_of = [&](const TensorView& view) {
      return size_of(view) > 1 ? view.strides[view.rank() - back] * view.element_bytes : 0;
    };
    const int64_t size = size_of(first) == 1 ? size_of(second) : size_of(first);
    check(size_of(second) == size || size_of(second) == 1,
          "the leading axes of boxes1 and boxes2 must broadcast; got ", first.sizes, " and ",
          second.sizes);
    sizes[rank - back] = size;
    if (size > 1) params.leading[params.leading_axes++] = {size, step_of(first), step_of(second)};
  }
  return sizes;
}

template <class Backend>
Tensor compare_all(const Call& call, const Tensor& boxes1, const Tensor& boxes2,
                   const NamedFormat& format, Metric metric) {
  const Backend backend(call);
  const TensorView first = call.view("boxes1", boxes1), second = call.view("boxes2", boxes2);
  call.check(larger(first.rank(), second.rank()) <= kMaxLeadingAxes + 2,
             "boxes1 and boxes2 must have at most ", kMaxLeadingAxes, " leading axes; got ",
             first.sizes, " and ", second.sizes);
  IouParams params{};
  params.first = checked_boxes(call.check, "boxes1", first, format, kMaxLeadingAxes);
  params.second = checked_boxes(call.check, "boxes2", second, format, kMaxLeadingAxes);
  params.metric = metric;
  params.first_element_bytes = static_cast<int>(first.element_bytes);
  params.second_element_bytes = static_cast<int>(second.element_bytes);
  const std::vector<int64_t> sizes = broadcast_leading(call.check, first, second, params);
  const Result result =
      backend.result({{sizes.data(), static_cast<int64_t>(sizes.size())},
                      params.gives_double() ? ScalarType::Double : ScalarType::Float});
  if (result.is_empty()) return result.tensor();
  params.matrices = result.tensor().numel() / (params.first.count * params.second.count);
  params.output = result.data();
  run(backend.context(), params);
  return result.tensor();
}

template <class Backend>
Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, std::string fmt) {
  const Call call("box_iou", boxes1);
  return compare_all<Backend>(call, boxes1, boxes2, checked_format(call.check, fmt), Metric::kIou);
}

template <class Backend, Metric kMetric>
Tensor penalised_iou(const Tensor& boxes1, const Tensor& boxes2) {
  const char* const op = kMetric == Metric::kGeneralized ? "generalized_box_iou"
                         : kMetric == Metric::kDistance  ? "distance_box_iou"
                                                         : "complete_box_iou";
  return compare_all<Backend>({op, boxes1}, boxes1, boxes2, kOnlyCorners, kMetric);
}

template <class Backend>
Tensor match_boxes(const Tensor& gt_boxes, const Tensor& anchors, double high_threshold,
                   double low_threshold, bool allow_low_quality_matches, std::string fmt) {
  const Call call("match_boxes", gt_boxes);
  const Backend backend(call);
  const NamedFormat format = checked_format(call.check, fmt);
  const Pairs pairs{checked_boxes(call.check, "gt_boxes", call.view("gt_boxes", gt_boxes), format),
                    checked_boxes(call.check, "anchors", call.view("anchors", anchors), format)};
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
  operators.add("box_iou(Tensor boxes1, Tensor boxes2, str fmt='xyxy') -> Tensor",
                TORCH_BOX(&box_iou<Backend>));
  operators.add("generalized_box_iou(Tensor boxes1, Tensor boxes2) -> Tensor",
                TORCH_BOX((&penalised_iou<Backend, Metric::kGeneralized>)));
  operators.add("distance_box_iou(Tensor boxes1, Tensor boxes2) -> Tensor",
                TORCH_BOX((&penalised_iou<Backend, Metric::kDistance>)));
  operators.add("complete_box_iou(Tensor boxes1, Tensor boxes2) -> Tensor",
                TORCH_BOX((&penalised_iou<Backend, Metric::kComplete>)));
  operators.add(
      "match_boxes(Tensor gt_boxes, Tensor anchors, float high_threshold, float low_threshold, "
      "bool allow_low_quality_matches, str fmt='xyxy') -> Tensor",
      TORCH_BOX(&match_boxes<Backend>));
}

}  // namespace torch_ops::overlap
