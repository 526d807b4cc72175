// Each pick lowers its neighbours' scores, a vector at a time. A tournament holds each vector's
// best as it last saw it, and looks again only when that one comes out on top. Compiled once per
// instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::nms::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "ops/boxes/nms/decay.h"

// Makes up to `limit` picks, whose indices are positions in `boxes`. Leaves every box's new score
// in `scores`, with NaN for those picked.
template <class Shape, class Real = typename Shape::Value>
[[gnu::flatten]] std::vector<Pick<Real>> pick_in_turn(const std::vector<Shape>& boxes,
                                                      std::vector<Real>& scores,
                                                      const Decay<Real> decay, size_t limit) {
  using V = Vec<Real>;
  using Best = Tournament<Real>;
  constexpr uint32_t kWidth = kLanes<Real>;
  constexpr Real kGone = std::numeric_limits<Real>::quiet_NaN();
  struct Slots : BoxLanes<Shape> {
    V scores;
  };
  const int effort = decay.is_gaussian ? 4 : 2;
  select::Layout<Shape> layout(boxes, {decay.floor, 0, static_cast<int64_t>(limit)}, kWidth,
                               effort);
  const size_t vectors = ceil_div<size_t>(boxes.size(), kWidth);
  Scratch memory;
  Slots* const slots = memory.reserve<Slots>(vectors);
  __builtin_memset(static_cast<void*>(slots), 0, vectors * sizeof(Slots));
  slots[vectors - 1].scores = broadcast<V>(kGone);
  std::vector<int32_t> owners(vectors * kWidth);
  // Boxes that touch nothing still wait for their turn, as empty ones after all the others.
  int32_t spare = layout.slot_count;
  for (size_t i = 0; i < boxes.size(); ++i) {
    int32_t& slot = layout.slots[i];
    if (slot < 0) {
      slot = spare++;
    } else {
      slots[slot / kWidth].set(slot % kWidth, boxes[i]);
    }
    slots[slot / kWidth].scores[slot % kWidth] = scores[i];
    owners[slot] = static_cast<int32_t>(i);
  }

  const auto best_in = [&](size_t vector) {
    const V own = slots[vector].scores;
    Real highest = decay.min_score;
    TORCH_OPS_UNROLL
    for (uint32_t lane = 0; lane < kWidth; ++lane) highest = greater<Real>(own[lane], highest);
    int32_t first = Best::kNone.index;
    TORCH_OPS_UNROLL
    for (uint32_t lane = 0; lane < kWidth; ++lane)
      first =
          smaller(first, owners[vector * kWidth + lane] | (INT32_MAX & -(own[lane] != highest)));
    return Pick<Real>{first == Best::kNone.index ? Best::kNone.score : highest, first};
  };
  Best tournament(vectors, best_in);
  std::vector<Pick<Real>> picks;
  picks.reserve(smaller(boxes.size(), limit));
  while (picks.size() < limit && tournament.best().index != Best::kNone.index) {
    const Pick<Real> pick = tournament.best();
    const uint32_t slot = layout.slots[pick.index];
    if (slots[slot / kWidth].scores[slot % kWidth] == pick.score) {
      picks.push_back(pick);
      slots[slot / kWidth].scores[slot % kWidth] = kGone;
      if (slot < static_cast<uint32_t>(layout.slot_count)) {
        const Probe<Shape> winner(boxes[pick.index], decay.floor);
        layout.template for_each_run<kWidth>(boxes[pick.index], 0, [&](Range<size_t> run) {
          winner.compare(
              slots, run,
              [&](size_t at, V ious) {
                slots[at].scores = decayed<Bits<Real>>(slots[at].scores, ious, decay);
              },
              [&](size_t at) { return ~(slots[at].scores >= decay.min_score); });
        });
      }
    }
    tournament.replace(slot / kWidth, best_in(slot / kWidth));
  }
  for (size_t i = 0; i < boxes.size(); ++i)
    scores[i] = slots[layout.slots[i] / kWidth].scores[layout.slots[i] % kWidth];
  return picks;
}

}  // namespace torch_ops::nms::TORCH_OPS_ISA
