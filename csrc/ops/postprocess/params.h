// One call of select_detections, as the kernels of both devices receive it.
#pragma once

#include "core/contexts.h"
#include "core/levels.h"
#include "core/table.h"

namespace torch_ops::postprocess {

enum class Coding : int8_t { kCorners, kCentreAndSize, kDelta, kDistance };

// Which pairs of anchor and class compete for the same `top_n` places.
enum class Quota : int8_t { kPerImage, kPerLevel, kPerClass };

// An input as [image, anchor, class, column]. An axis that it lacks has stride 0.
struct Field {
  const void* data;
  int64_t image_stride, anchor_stride, class_stride, column_stride;
  DType dtype;
};

struct Level {
  Field scores, boxes, anchors, centerness;
  Range<int32_t> span;  // of its anchors, which are numbered across the levels
};

struct Params {
  Level levels[kMaxLevels];
  int level_count;
  int64_t images;
  int32_t anchors, classes;

  bool sigmoid, has_centerness, best_class_only;
  double score_threshold;
  Quota quota;
  int64_t top_n;

  Coding coding;
  double weights[4];
  bool clips;
  Table image_sizes;
  double min_size;

  double iou_threshold;
  bool class_agnostic;
  int64_t max_output;

  bool is_double;
  void *boxes, *scores;
  int64_t *labels, *indices;

  TORCH_OPS_INLINE bool has_anchors() const {
    return coding == Coding::kDelta || coding == Coding::kDistance;
  }

  TORCH_OPS_INLINE int level_of(int32_t anchor) const {
    int level = 0;
    while (anchor >= levels[level].span.end) ++level;
    return level;
  }

  // How many quotas an image has.
  int32_t quotas() const {
    return quota == Quota::kPerClass ? classes : quota == Quota::kPerLevel ? level_count : 1;
  }
};

void run(const CpuContext& context, const Params& params);
void run(const CudaContext& context, const Params& params);

}  // namespace torch_ops::postprocess
