// A region proposal network's outputs as a Source for select/. Its parts are the levels.
#pragma once

#include "boxes/coders.h"
#include "ops/proposals/params.h"

namespace torch_ops::proposals {

template <class Real>
struct Source {
  using Shape = Upright<Real>;
  Params params;

  struct Candidate {
    static constexpr int64_t group = 0;
    Real score;
    Deltas<Real> deltas;
    Shape anchor;
  };

  TORCH_OPS_INLINE int length(int part) const {
    return static_cast<int>(params.levels[part].anchors.count);
  }

  template <class Visit>
  void for_each_score(int64_t image, int part, Visit visit) const {
    const Level level = params.levels[part];
    const Head head = level.scores;
    with_float_type(head.dtype, [&](auto element) {
      const auto* const scores =
          static_cast<const decltype(element)*>(head.data) + image * head.image_stride;
      int64_t index = 0;
      for (int64_t y = 0; y < level.height; ++y) {
        for (int64_t x = 0; x < level.width; ++x) {
          const auto* cell = scores + y * head.row_stride + x * head.column_stride;
          for (int32_t left = level.shapes; left > 0; --left, ++index, cell += head.channel_stride)
            visit(index, static_cast<Real>(to_real(*cell)));
        }
      }
    });
  }

  TORCH_OPS_INLINE Candidate read(int64_t image, int part, int32_t index) const {
    const Level& level = params.levels[part];
    const int32_t cell = index / level.shapes, shape = index % level.shapes;
    const int32_t y = cell / level.width, x = cell % level.width;
    const auto at = [&](const Head& head, int64_t channel) {
      return static_cast<Real>(read_number(head.data, head.dtype,
                                           image * head.image_stride +
                                               channel * head.channel_stride + y * head.row_stride +
                                               x * head.column_stride));
    };
    const auto delta = [&](int i) { return at(level.deltas, 4 * int64_t{shape} + i); };
    return {at(level.scores, shape),
            {{delta(0), delta(1)}, {delta(2), delta(3)}},
            Shape::read(level.anchors, index)};
  }

  TORCH_OPS_INLINE bool is_sound(const Candidate& candidate) const {
    return candidate.deltas.is_finite() && candidate.anchor.is_finite();
  }

  TORCH_OPS_INLINE bool decode(int64_t image, const Candidate& candidate, Shape& box) const {
    const auto extra = static_cast<Real>(params.selection.extra);
    box = clipped(candidate.deltas.applied_to(candidate.anchor, extra),
                  params.image_sizes.at<Real>(image, 1), params.image_sizes.at<Real>(image, 0),
                  extra);
    return has_sides_of(box, static_cast<Real>(params.min_size), extra);
  }

  TORCH_OPS_INLINE void write(int64_t image, int64_t rank, const Shape& box, Real score) const {
    write_row(image * params.selection.max_output + rank, image, box, score);
  }

  TORCH_OPS_INLINE void write_padding(int64_t image, int64_t rank) const {
    write_row(image * params.selection.max_output + rank, -1, {}, -INFINITY);
  }

  TORCH_OPS_INLINE void write_row(int64_t row, int64_t image, const Shape& box, Real score) const {
    Real* const roi = static_cast<Real*>(params.rois) + 5 * row;
    roi[0] = static_cast<Real>(image);
    TORCH_OPS_UNROLL
    for (int column = 0; column < 4; ++column) roi[1 + column] = box[column];
    static_cast<Real*>(params.scores)[row] = score;
  }
};

}  // namespace torch_ops::proposals
