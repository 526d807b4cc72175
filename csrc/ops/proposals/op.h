// generate_proposals: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "binding/boxes.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/proposals/params.h"

namespace torch_ops::proposals {

inline Head checked_head(const Check& check, const char* name, const TensorView& view) {
  check(is_floating(view.dtype), name, " must have a floating type; got ",
        TypeName{view.scalar_type});
  return {view.data,       view.strides[0], view.strides[1],
          view.strides[2], view.strides[3], view.dtype};
}

inline Level checked_level(const Call& call, int64_t images, const Tensor& scores,
                           const Tensor& deltas, const Tensor& anchors) {
  const Check& check = call.check;
  const TensorView s = call.view("scores", scores), d = call.view("deltas", deltas);
  check(s.rank() == 4 && s.sizes[0] == images, "scores must be [", images,
        ", A, H, W], with a row of image_sizes per image; got ", s.sizes);
  const int64_t shapes = s.sizes[1], height = s.sizes[2], width = s.sizes[3];
  check(larger(larger(shapes, height), width) < kAxisLimit &&
            1.0 * shapes * height * width < select::kBoxLimit,
        "scores must have axes below 2^24 and fewer than 2^30 values per image; got ", s.sizes);
  const int64_t wanted[] = {images, 4 * shapes, height, width};
  check(std::equal(d.sizes.begin(), d.sizes.end(), wanted, wanted + 4),
        "deltas must be [N, 4A, H, W] = ", Dims{wanted, 4}, "; got ", d.sizes);
  const Table table = checked_box_table(call, "anchors", anchors);
  check(table.count == shapes * height * width,
        "anchors must have H * W * A = ", shapes * height * width, " rows; got ", table.count);
  return {checked_head(check, "scores", s),
          checked_head(check, "deltas", d),
          table,
          static_cast<int32_t>(shapes),
          static_cast<int32_t>(height),
          static_cast<int32_t>(width)};
}

template <class Backend>
std::tuple<Tensor, Tensor> generate_proposals(
    const std::vector<Tensor>& scores, const std::vector<Tensor>& deltas,
    const std::vector<Tensor>& anchors, const Tensor& image_sizes, int64_t pre_nms_top_n,
    int64_t post_nms_top_n, double nms_threshold, double min_size,
    std::optional<double> score_threshold, bool legacy_plus_one) {
  const Call call("generate_proposals", scores.empty() ? image_sizes : scores[0]);
  const Check& check = call.check;
  const Backend backend(call);
  check(!scores.empty() && scores.size() <= kMaxLevels && deltas.size() == scores.size() &&
            anchors.size() == scores.size(),
        "scores, deltas and anchors must have the same number of levels, 1 to ", kMaxLevels,
        "; got ", scores.size(), ", ", deltas.size(), " and ", anchors.size());
  const TensorView sizes = call.view("image_sizes", image_sizes);
  check(sizes.rank() == 2 && sizes.sizes[1] == 2, "image_sizes must be [N, 2]; got ", sizes.sizes);
  const int64_t images = sizes.sizes[0];
  check(images < kAxisLimit, "image_sizes must have fewer than 2^24 rows; got ", images);
  check(pre_nms_top_n >= 1, "pre_nms_top_n must be at least 1; got ", pre_nms_top_n);
  check(post_nms_top_n >= 1 && post_nms_top_n < select::kBoxLimit,
        "post_nms_top_n must be at least 1 and below 2^30; got ", post_nms_top_n);
  check_iou_threshold(check, "nms_threshold", nms_threshold);
  check(min_size >= 0 && std::isfinite(min_size), "min_size must be finite and at least 0; got ",
        min_size);
  check(!std::isnan(score_threshold.value_or(0)),
        "score_threshold must be a number or None; got nan");

  Params params{};
  for (size_t i = 0; i < scores.size(); ++i) {
    const Level level = checked_level(call, images, scores[i], deltas[i], anchors[i]);
    params.levels[i] = level;
    for (const DType type : {level.scores.dtype, level.deltas.dtype, level.anchors.dtype})
      params.is_double |= type == DType::kFloat64;
  }
  params.image_sizes = checked_table(check, "image_sizes", sizes);
  params.min_size = min_size;
  select::Selection& selection = params.selection;
  selection.images = images;
  selection.parts = static_cast<int>(scores.size());
  selection.lowest_score = score_threshold.value_or(-INFINITY);
  selection.top_n = pre_nms_top_n;
  selection.iou_threshold = nms_threshold;
  selection.extra = legacy_plus_one;
  selection.max_output = post_nms_top_n;

  const int64_t shape[] = {images * post_nms_top_n, 5};
  const ScalarType type = params.is_double ? ScalarType::Double : ScalarType::Float;
  const Result rois = backend.result({{shape, 2}, type}),
               kept_scores = backend.result({{shape, 1}, type});
  params.rois = rois.data();
  params.scores = kept_scores.data();
  if (images > 0) run(backend.context(), params);
  return {rois.tensor(), kept_scores.tensor()};
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "generate_proposals(Tensor[] scores, Tensor[] deltas, Tensor[] anchors, Tensor image_sizes, "
      "int pre_nms_top_n, int post_nms_top_n, float nms_threshold, float min_size, float? "
      "score_threshold, bool legacy_plus_one) -> (Tensor, Tensor)",
      TORCH_BOX(&generate_proposals<Backend>));
}

}  // namespace torch_ops::proposals
