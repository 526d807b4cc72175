// Reading and decoding one candidate, and writing one result. Host and device.
#pragma once

#include <cmath>

#include "ops/nms/params.h"
#include "ops/proposals/params.h"

namespace torch_ops::proposals {

template <class Real>
struct RawCandidate {
  Real score;
  Box<Real> deltas, anchor;  // the deltas are dx, dy, dw and dh

  TORCH_OPS_INLINE bool can_rank(const Params& params) const {
    return is_finite(score) && score >= static_cast<Real>(params.score_threshold) &&
           is_finite(deltas) && is_finite(anchor);
  }
};

template <class Real>
TORCH_OPS_INLINE RawCandidate<Real> read_candidate(const Level& level, int64_t image,
                                                   int32_t index) {
  const int32_t cell = index / level.shapes, shape = index % level.shapes;
  const int32_t y = cell / level.width, x = cell % level.width;
  const auto read = [&](const Head& head, int64_t channel) {
    return static_cast<Real>(read_number(head.data, head.dtype,
                                         image * head.image_stride + channel * head.channel_stride +
                                             y * head.row_stride + x * head.column_stride));
  };
  const int64_t first = 4 * int64_t{shape};
  return {read(level.scores, shape),
          {read(level.deltas, first), read(level.deltas, first + 1), read(level.deltas, first + 2),
           read(level.deltas, first + 3)},
          level.anchors.box<Real>(index)};
}

// Decodes and clips in torchvision's order of operations. Returns whether the box is large enough.
template <class Real>
TORCH_OPS_INLINE bool decode(const Params& params, int64_t image, const RawCandidate<Real>& raw,
                             Box<Real>& box) {
  const Real extra = params.legacy_plus_one;
  const auto along = [&](Real from, Real to, Real shift, Real growth, int axis, Real& low,
                         Real& high) {
    constexpr Real kMaxGrowth = 4.135166556742356;  // log(1000 / 16)
    const Real length = to - from + extra, centre = shift * length + (from + Real{0.5} * length);
    const Real half = Real{0.5} * (std::exp(smaller(growth, kMaxGrowth)) * length);
    const Real limit = static_cast<Real>(params.image_sizes.at(image, axis)) - extra;
    low = clamped<Real>(centre - half, 0, limit);
    high = clamped<Real>(centre + half - extra, 0, limit);
    return high - low + extra >= static_cast<Real>(params.min_size);
  };
  const bool wide =
      along(raw.anchor.x1, raw.anchor.x2, raw.deltas.x1, raw.deltas.x2, 1, box.x1, box.x2);
  return along(raw.anchor.y1, raw.anchor.y2, raw.deltas.y1, raw.deltas.y2, 0, box.y1, box.y2) &&
         wide;
}

template <class Real>
nms::Rule<Real> nms_rule(const Params& params, int64_t candidates) {
  return {static_cast<Real>(params.nms_threshold), static_cast<Real>(params.legacy_plus_one),
          smaller(params.post_nms_top_n, candidates)};
}

template <class Real>
TORCH_OPS_INLINE void write_row(const Params& params, int64_t row, int64_t image,
                                const Box<Real>& box, Real score) {
  Real* const roi = static_cast<Real*>(params.rois) + 5 * row;
  roi[0] = static_cast<Real>(image);
  roi[1] = box.x1;
  roi[2] = box.y1;
  roi[3] = box.x2;
  roi[4] = box.y2;
  static_cast<Real*>(params.scores)[row] = score;
}

template <class Real>
TORCH_OPS_INLINE void write_padding(const Params& params, int64_t row) {
  write_row<Real>(params, row, -1, {}, -INFINITY);
}

}  // namespace torch_ops::proposals
