// From scored candidates to each image's best boxes: threshold, top-k, decode, suppress and merge.
//
// An image's candidates come in parts, such as the levels of a pyramid, which meet only in the
// merge. A Source says what they are. All but for_each_score run on both devices.
//
//   Shape                               the type of its boxes
//   length(part)                        how many candidates each image has there
//   for_each_score(image, part, cut,    calls visit(index, score) for rising indices, quickly. It
//                  visit)               may pass over scores below `cut`
//   score(image, part, index)           one of those alone
//   read(image, part, index)            a candidate, with a `score` and a `group`
//   is_sound(candidate)                 false keeps it out of the top-k
//   decode(image, candidate, box)       gives its box; false drops it
//   write(image, rank, box, score)      these two fill the result
//   write_padding(image, rank)
#pragma once

#include "select/rule.h"

namespace torch_ops::select {

struct Selection {
  int64_t images;
  int parts;
  double lowest_score;
  int64_t top_n;  // decoded, per part
  double iou_threshold, extra;
  int64_t max_output;  // per image

  template <class Source, class Candidate>
  TORCH_OPS_INLINE bool can_rank(const Source& source, const Candidate& candidate) const {
    const auto lowest = static_cast<decltype(candidate.score)>(lowest_score);
    return is_finite(candidate.score) && candidate.score >= lowest && source.is_sound(candidate);
  }

  template <class Real>
  Rule<Real> rule_for(int64_t candidates) const {
    return {static_cast<Real>(iou_threshold), static_cast<Real>(extra),
            smaller(max_output, candidates)};
  }
};

}  // namespace torch_ops::select
