// What a detector's head says about one anchor, and the rows of the result. Host and device.
#pragma once

#include <cmath>

#include "boxes/coders.h"
#include "boxes/formats.h"
#include "ops/postprocess/params.h"

namespace torch_ops::postprocess {

template <class Real>
TORCH_OPS_INLINE Real sigmoid(Real logit) {
  return 1 / (1 + std::exp(-logit));
}

// No raw value below this gives `score` or more, so most need no exponential. Without a
// `centerness`, that holds for every anchor.
inline double lowest_raw_for(const Params& params, double score, double centerness = 1) {
  if (!params.sigmoid) return score;
  // Far more than the roundings of a score, unless that is close to underflow.
  constexpr double kSlack = 1 - 1e-5, kTiny = 1e-15;
  if (score < kTiny) return -INFINITY;
  const double least = kSlack * (params.has_centerness ? score * score / centerness : score);
  return least < 1 ? std::log(least / (1 - least)) : INFINITY;
}

// What a pair's box is decoded from.
template <class Real>
struct Coded {
  Upright<Real> columns, anchor;

  // False keeps the pair out of the top-k.
  TORCH_OPS_INLINE bool is_sound() const { return columns.is_finite() && anchor.is_finite(); }
};

template <class Real>
class Anchor {
 public:
  TORCH_OPS_INLINE Anchor(const Params& params, int64_t image, int32_t index)
      : params_(params),
        level_(params.levels[params.level_of(index)]),
        image_(image),
        row_(index - level_.span.begin) {}

  TORCH_OPS_INLINE Real raw(int32_t label) const { return at(level_.scores, label, 0); }

  // Calls visit(pointer to its first raw value, the stride between classes).
  TORCH_OPS_EITHER_SIDE
  template <class Visit>
  TORCH_OPS_INLINE void with_raw_values(Visit visit) const {
    const Field& field = level_.scores;
    with_float_type(field.dtype, [&](auto element) {
      visit(static_cast<const decltype(element)*>(field.data) + offset(field), field.class_stride);
    });
  }

  TORCH_OPS_INLINE Real centerness() const {
    return params_.has_centerness ? sigmoid(at(level_.centerness, 0, 0)) : 1;
  }

  // It rises with `raw`.
  TORCH_OPS_INLINE Real score(Real raw, Real centerness) const {
    if (!params_.sigmoid) return raw;
    return params_.has_centerness ? std::sqrt(sigmoid(raw) * centerness) : sigmoid(raw);
  }

  TORCH_OPS_INLINE bool passes(Real score) const {
    return score > static_cast<Real>(params_.score_threshold) && is_finite(score);
  }

  TORCH_OPS_INLINE bool has_box_per_class() const { return level_.boxes.class_stride != 0; }

  TORCH_OPS_INLINE Coded<Real> coded(int32_t label) const {
    return {columns(level_.boxes, label),
            params_.has_anchors() ? columns(level_.anchors, 0) : Upright<Real>{}};
  }

  // False drops the box.
  TORCH_OPS_INLINE bool decode(const Coded<Real>& coded, Upright<Real>& box) const {
    box = coded.columns;
    switch (params_.coding) {
      case Coding::kCorners:
        break;
      case Coding::kCentreAndSize:
        make_corners(box, Format::kCxcywh);
        break;
      case Coding::kDelta: {
        const auto delta = [&](int i) { return box[i] / static_cast<Real>(params_.weights[i]); };
        box = Deltas<Real>{{delta(0), delta(1)}, {delta(2), delta(3)}}.applied_to(coded.anchor, 0);
        break;
      }
      case Coding::kDistance:
        box = at_distances(box, coded.anchor);
        break;
    }
    if (params_.clips) {
      const Table& sizes = params_.image_sizes;
      box = clipped<Real>(box, sizes.at<Real>(image_, 1), sizes.at<Real>(image_, 0), 0);
    }
    return box.is_finite() && has_sides_of<Real>(box, static_cast<Real>(params_.min_size), 0);
  }

 private:
  TORCH_OPS_INLINE int64_t offset(const Field& field) const {
    return image_ * field.image_stride + row_ * field.anchor_stride;
  }

  TORCH_OPS_INLINE Real at(const Field& field, int32_t label, int column) const {
    return read_as<Real>(field.data, field.dtype,
                         offset(field) + label * field.class_stride + column * field.column_stride);
  }

  TORCH_OPS_INLINE Upright<Real> columns(const Field& field, int32_t label) const {
    return {{at(field, label, 0), at(field, label, 1)}, {at(field, label, 2), at(field, label, 3)}};
  }

  const Params& params_;
  const Level& level_;
  int64_t image_;
  int32_t row_;
};

// A row of the result. It starts as padding.
template <class Real>
struct Detection {
  Upright<Real> box{};
  Real score = -INFINITY;
  int32_t anchor = -1, label = -1;

  // `row` counts across the images.
  TORCH_OPS_INLINE void write(const Params& params, int64_t row) const {
    TORCH_OPS_UNROLL
    for (int column = 0; column < 4; ++column)
      static_cast<Real*>(params.boxes)[4 * row + column] = box[column];
    static_cast<Real*>(params.scores)[row] = score;
    params.labels[row] = label;
    params.indices[row] = anchor;
  }
};

}  // namespace torch_ops::postprocess
