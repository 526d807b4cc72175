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

  static constexpr int kRun = 8;

  // Whether any score of kRun neighbouring cells does. The compiler makes vectors of those.
  template <class T>
  static bool reaches(const T* run, const Level& level, Real cut) {
    int32_t passed[kRun] = {}, any = 0;
    for (int32_t left = level.shapes; left > 0; --left, run += level.scores.channel_stride) {
      for (int x = 0; x < kRun; ++x) passed[x] |= -(static_cast<Real>(to_real(run[x])) >= cut);
    }
    for (const int32_t each : passed) any |= each;
    return any != 0;
  }

  template <class Visit>
  void for_each_score(int64_t image, int part, Real cut, Visit visit) const {
    const Level level = params.levels[part];
    const Head head = level.scores;
    with_float_type(head.dtype, [&](auto element) {
      const auto* const scores =
          static_cast<const decltype(element)*>(head.data) + image * head.image_stride;
      int64_t index = 0;
      for (int64_t y = 0; y < level.height; ++y) {
        for (int64_t first = 0; first < level.width; first += kRun) {
          const int64_t end = smaller<int64_t>(first + kRun, level.width);
          const auto* const run = scores + y * head.row_stride + first * head.column_stride;
          if (head.column_stride == 1 && end - first == kRun && !reaches(run, level, cut)) {
            index += int64_t{kRun} * level.shapes;
            continue;
          }
          for (int64_t x = 0; x < end - first; ++x) {
            const auto* cell = run + x * head.column_stride;
            for (int32_t left = level.shapes; left > 0; --left, cell += head.channel_stride)
              visit(index++, static_cast<Real>(to_real(*cell)));
          }
        }
      }
    });
  }

  TORCH_OPS_INLINE Real score(int64_t image, int part, int32_t index) const {
    const Level& level = params.levels[part];
    return level.at<Real>(level.scores, image, index, 1, 0);
  }

  TORCH_OPS_INLINE Candidate read(int64_t image, int part, int32_t index) const {
    const Level& level = params.levels[part];
    const auto delta = [&](int i) { return level.at<Real>(level.deltas, image, index, 4, i); };
    return {score(image, part, index),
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
