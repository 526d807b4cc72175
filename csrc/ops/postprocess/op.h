// select_detections: check the arguments, allocate, and fill the kernels' parameters.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "binding/boxes.h"
#include "binding/operators.h"
#include "binding/result.h"
#include "ops/postprocess/params.h"
#include "select/rule.h"

namespace torch_ops::postprocess {

inline Coding coding_named(const Check& check, const std::string& name) {
  if (name == "xyxy") return Coding::kCorners;
  if (name == "cxcywh") return Coding::kCentreAndSize;
  if (name == "delta") return Coding::kDelta;
  if (name == "distance") return Coding::kDistance;
  check.fail("coding must be 'xyxy', 'cxcywh', 'delta' or 'distance'; got '", name, "'");
}

inline Quota quota_named(const Check& check, const std::string& name) {
  if (name == "image") return Quota::kPerImage;
  if (name == "level") return Quota::kPerLevel;
  if (name == "class") return Quota::kPerClass;
  check.fail("top_n_per must be 'image', 'level' or 'class'; got '", name, "'");
}

// One tensor of an input, and how many anchors it has.
struct Piece {
  Field field;
  int64_t anchors;
};

inline Piece checked_scores(const Check& check, const Params& params, const TensorView& view) {
  check(view.rank() == 3 && view.sizes[0] == params.images && view.sizes[2] == params.classes,
        "every level of scores must be [", params.images, ", A, ", params.classes, "]; got ",
        view.sizes);
  check(is_floating(view.dtype), "scores must have a floating type; got ",
        TypeName{view.scalar_type});
  return {{view.data, view.strides[0], view.strides[1], view.strides[2], 0, view.dtype},
          view.sizes[1]};
}

inline Piece checked_boxes(const Check& check, const Params& params, const TensorView& view) {
  const bool per_class = view.rank() == 4 && view.sizes[2] == params.classes;
  check((view.rank() == 3 || per_class) && view.sizes[0] == params.images &&
            view.sizes[view.rank() - 1] == 4,
        "boxes must be [", params.images, ", A, 4] or [", params.images, ", A, ", params.classes,
        ", 4]; got ", view.sizes);
  return {{view.data, view.strides[0], view.strides[1], per_class ? view.strides[2] : 0,
           view.strides[view.rank() - 1], view.dtype},
          view.sizes[1]};
}

inline Piece checked_anchors(const Check& check, const Params& params, const TensorView& view) {
  const bool per_image = view.rank() == 3 && view.sizes[0] == params.images && view.sizes[2] == 4;
  check(per_image || is_table(view, 4), "anchors must be [A, 4] or [", params.images,
        ", A, 4]; got ", view.sizes);
  return {{view.data, per_image ? view.strides[0] : 0, view.strides[per_image], 0,
           view.strides[view.rank() - 1], view.dtype},
          view.sizes[per_image]};
}

inline Piece checked_centerness(const Check& check, const Params& params, const TensorView& view) {
  check((view.rank() == 2 || (view.rank() == 3 && view.sizes[2] == 1)) &&
            view.sizes[0] == params.images,
        "centerness must be [", params.images, ", A] or [", params.images, ", A, 1]; got ",
        view.sizes);
  return {{view.data, view.strides[0], view.strides[1], 0, 0, view.dtype}, view.sizes[1]};
}

struct Input {
  const char* name;
  const std::vector<Tensor>& tensors;
  Piece (*checked)(const Check&, const Params&, const TensorView&);
  Field Level::* field;
};

// The input that comes first sets the levels' spans. One tensor may stand for all the levels.
inline void add_input(const Call& call, const Input& input, const Input& first, Params& params) {
  const Check& check = call.check;
  const auto count = static_cast<int>(input.tensors.size());
  check(count == 1 || count == params.level_count, input.name, " must be one tensor or ",
        params.level_count, " levels, as ", first.name, " is; got ", count);
  for (int i = 0; i < count; ++i) {
    const TensorView view = call.view(input.name, input.tensors[i]);
    const Piece piece = input.checked(check, params, view);
    check(is_real(view.dtype), input.name, " must have a floating or integer type; got ",
          TypeName{view.scalar_type});
    params.is_double |= view.dtype == DType::kFloat64;
    Level& level = params.levels[i];
    if (&input == &first) {
      check((piece.anchors + 1.0 * params.anchors) * larger(params.classes, 1) < select::kBoxLimit,
            "an image must have fewer than 2^30 scores; got ", input.name, " of ", view.sizes);
      level.span = {params.anchors, params.anchors + static_cast<int32_t>(piece.anchors)};
      params.anchors = level.span.end;
    }
    const int32_t expected = count == 1 ? params.anchors : level.span.size();
    check(piece.anchors == expected, input.name, " must have A = ", expected, ", as ", first.name,
          " has; got ", view.sizes);
    level.*input.field = piece.field;
    for (int later = count; later < params.level_count; ++later) {
      Field& field = params.levels[later].*input.field = piece.field;
      if (!view.data) continue;
      field.data = static_cast<const char*>(view.data) +
                   params.levels[later].span.begin * field.anchor_stride * view.element_bytes;
    }
  }
}

inline void add_inputs(const Call& call, std::vector<Input> inputs, Params& params) {
  const TensorView scores = call.view("scores", inputs[0].tensors[0]);
  call.check(scores.rank() == 3, "scores must be [N, A, C]; got ", scores.sizes);
  call.check(scores.sizes[0] < kAxisLimit && scores.sizes[2] < kAxisLimit,
             "scores must have fewer than 2^24 images and classes; got ", scores.sizes);
  params.images = scores.sizes[0];
  params.classes = static_cast<int32_t>(scores.sizes[2]);
  const auto has_fewer_levels = [](const Input& a, const Input& b) {
    return a.tensors.size() < b.tensors.size();
  };
  const Input& first = *std::max_element(inputs.begin(), inputs.end(), has_fewer_levels);
  call.check(first.tensors.size() <= kMaxLevels, first.name, " must have at most ", kMaxLevels,
             " levels; got ", first.tensors.size());
  params.level_count = static_cast<int>(first.tensors.size());
  add_input(call, first, first, params);
  for (const Input& input : inputs) {
    if (&input != &first && !input.tensors.empty()) add_input(call, input, first, params);
  }
}

// AOTInductor cannot pass an empty list.
using OptionalLevels = std::optional<std::vector<Tensor>>;

template <class Backend>
std::tuple<Tensor, Tensor, Tensor, Tensor> select_detections(
    const std::vector<Tensor>& scores, const std::vector<Tensor>& boxes,
    const OptionalLevels& given_anchors, const OptionalLevels& given_centerness,
    const std::optional<Tensor>& image_sizes, const std::string& coding,
    const std::vector<double>& weights, bool sigmoid, double score_threshold, bool best_class_only,
    int64_t pre_nms_top_n, const std::string& top_n_per, double min_size, double iou_threshold,
    bool class_agnostic, int64_t max_output) {
  Check{"select_detections"}(!scores.empty() && !boxes.empty(),
                             "scores and boxes must have at least one level; got ", scores.size(),
                             " and ", boxes.size());
  const Call call("select_detections", scores[0]);
  const Check& check = call.check;
  const Backend backend(call);
  const std::vector<Tensor> none;
  const std::vector<Tensor>& anchors = given_anchors ? *given_anchors : none;
  const std::vector<Tensor>& centerness = given_centerness ? *given_centerness : none;
  Params params{};
  params.coding = coding_named(check, coding);
  params.quota = quota_named(check, top_n_per);
  check(params.has_anchors() != anchors.empty(),
        "anchors must be given for the codings 'delta' and 'distance' and only for them; got '",
        coding, anchors.empty() ? "' without them" : "' with them");
  check(weights.size() == 4, "weights must be 4 numbers; got ", weights.size());
  for (int i = 0; i < 4; ++i) {
    check(std::isfinite(weights[i]) && weights[i] != 0, "weights must be finite and not 0; got ",
          weights[i]);
    check(weights[i] == 1 || params.coding == Coding::kDelta,
          "weights other than 1 need the coding 'delta'; got '", coding, "'");
    params.weights[i] = weights[i];
  }
  check(sigmoid || centerness.empty(), "centerness holds logits, so it needs sigmoid=True");
  check(!std::isnan(score_threshold), "score_threshold must be a number; got nan");
  check(!std::isnan(min_size), "min_size must be a number; got nan");
  check(pre_nms_top_n >= 1, "pre_nms_top_n must be at least 1; got ", pre_nms_top_n);
  check(max_output >= 0 && max_output < select::kBoxLimit,
        "max_output must be at least 0 and below 2^30; got ", max_output);
  check_iou_threshold(check, "iou_threshold", iou_threshold);
  add_inputs(call,
             {{"scores", scores, checked_scores, &Level::scores},
              {"boxes", boxes, checked_boxes, &Level::boxes},
              {"anchors", anchors, checked_anchors, &Level::anchors},
              {"centerness", centerness, checked_centerness, &Level::centerness}},
             params);
  if (image_sizes) {
    const TensorView sizes = call.view("image_sizes", *image_sizes);
    check(sizes.rank() == 2 && sizes.sizes[0] == params.images && sizes.sizes[1] == 2,
          "image_sizes must be [", params.images, ", 2]; got ", sizes.sizes);
    params.image_sizes = checked_table(check, "image_sizes", sizes);
  }
  params.clips = image_sizes.has_value();
  params.sigmoid = sigmoid;
  params.has_centerness = !centerness.empty();
  params.best_class_only = best_class_only;
  params.score_threshold = score_threshold;
  params.top_n = smaller(pre_nms_top_n, select::kBoxLimit);
  params.min_size = min_size;
  params.iou_threshold = iou_threshold;
  params.class_agnostic = class_agnostic;
  params.max_output = max_output;

  const int64_t shape[] = {params.images, max_output, 4};
  const ScalarType real = params.is_double ? ScalarType::Double : ScalarType::Float;
  const Result kept_boxes = backend.result({{shape, 3}, real}),
               kept_scores = backend.result({{shape, 2}, real}),
               labels = backend.result({{shape, 2}, ScalarType::Long}),
               indices = backend.result({{shape, 2}, ScalarType::Long});
  params.boxes = kept_boxes.data();
  params.scores = kept_scores.data();
  params.labels = labels.data<int64_t>();
  params.indices = indices.data<int64_t>();
  if (!labels.is_empty()) run(backend.context(), params);
  return {kept_boxes.tensor(), kept_scores.tensor(), labels.tensor(), indices.tensor()};
}

template <class Backend>
void add_operators(Operators& operators) {
  operators.add(
      "select_detections(Tensor[] scores, Tensor[] boxes, Tensor[]? anchors, "
      "Tensor[]? centerness, "
      "Tensor? image_sizes, str coding, float[] weights, bool sigmoid, float score_threshold, "
      "bool best_class_only, int pre_nms_top_n, str top_n_per, float min_size, "
      "float iou_threshold, bool class_agnostic, SymInt max_output) "
      "-> (Tensor, Tensor, Tensor, Tensor)",
      TORCH_BOX(&select_detections<Backend>));
}

}  // namespace torch_ops::postprocess
