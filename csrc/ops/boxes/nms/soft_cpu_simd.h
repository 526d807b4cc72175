// Each pick lowers its neighbours' scores, a vector at a time. A tournament holds each vector's
// best as it last saw it, and looks again only when that one comes out on top. Compiled once per
// instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::nms::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

#include "ops/boxes/nms/decay.h"

// Boxes and their current scores, in the slots of a layout. A pick's index is a position in
// `boxes`.
template <class Shape, class Real = typename Shape::Value>
class Scoreboard {
 public:
  Scoreboard(const std::vector<Shape>& boxes, const std::vector<Real>& scores,
             const Decay<Real>& decay, int64_t limit)
      : boxes_(boxes),
        decay_(decay),
        layout_(boxes, {decay.floor, 0, limit}, kWidth, decay.is_gaussian ? 4 : 2),
        slots_(memory_.reserve<Slots>(vectors())) {
    __builtin_memset(static_cast<void*>(slots_), 0, vectors() * sizeof(Slots));
    slots_[vectors() - 1].scores = broadcast<V>(kGone);
    // Boxes that touch nothing still wait for their turn, as empty ones after all the others.
    int32_t spare = solid_count();
    for (size_t i = 0; i < boxes.size(); ++i) {
      const bool is_solid = layout_.slots[i] >= 0;
      if (!is_solid) layout_.slots[i] = spare++;
      Slots& own = slots_[vector_of(i)];
      if (is_solid) own.set(lane_of(i), boxes[i]);
      own.scores[lane_of(i)] = scores[i];
      own.owners[lane_of(i)] = static_cast<int32_t>(i);
    }
  }

  size_t vectors() const { return ceil_div<size_t>(boxes_.size(), kWidth); }
  uint32_t vector_of(size_t box) const { return layout_.slots[box] / kWidth; }
  Real score_of(size_t box) const { return slots_[vector_of(box)].scores[lane_of(box)]; }

  [[gnu::noinline]] Pick<Real> best_in(size_t vector) const {
    constexpr Pick<Real> kNone = Tournament<Real>::kNone;
    const V scores = slots_[vector].scores;
    const int32_t* const owners = slots_[vector].owners;
    Real highest = decay_.min_score;
    TORCH_OPS_UNROLL
    for (uint32_t lane = 0; lane < kWidth; ++lane) highest = greater<Real>(scores[lane], highest);
    int32_t first = kNone.index;
    TORCH_OPS_UNROLL
    for (uint32_t lane = 0; lane < kWidth; ++lane)
      first = smaller(first, owners[lane] | (INT32_MAX & -(scores[lane] != highest)));
    return {first == kNone.index ? kNone.score : highest, first};
  }

  // Takes a box out of play, and lowers the scores of those that it overlaps.
  [[gnu::noinline, gnu::flatten]] void pick(size_t box) {
    Slots* const slots = slots_;
    const Decay<Real> decay = decay_;
    slots[vector_of(box)].scores[lane_of(box)] = kGone;
    if (layout_.slots[box] >= solid_count()) return;
    const Probe<Shape> winner(boxes_[box], decay.floor);
    layout_.template for_each_run<kWidth>(boxes_[box], 0, [&](Range<size_t> run) {
      winner.compare(
          slots, run,
          [&](size_t at, V ious) {
            slots[at].scores = decayed<Bits<Real>>(slots[at].scores, ious, decay);
          },
          [&](size_t at) { return ~(slots[at].scores >= decay.min_score); });
    });
  }

 private:
  using V = Vec<Real>;
  static constexpr uint32_t kWidth = kLanes<Real>;
  static constexpr Real kGone = std::numeric_limits<Real>::quiet_NaN();

  struct Slots : BoxLanes<Shape> {
    V scores;
    int32_t owners[kWidth];
  };

  int32_t solid_count() const { return static_cast<int32_t>(layout_.owners.size()); }
  uint32_t lane_of(size_t box) const { return layout_.slots[box] % kWidth; }

  const std::vector<Shape>& boxes_;
  const Decay<Real> decay_;
  select::Layout<Shape> layout_;
  Scratch memory_;
  Slots* const slots_;
};

// Makes up to `limit` picks. Leaves every box's new score in `scores`, with NaN for those picked.
template <class Shape, class Real = typename Shape::Value>
std::vector<Pick<Real>> pick_in_turn(const std::vector<Shape>& boxes, std::vector<Real>& scores,
                                     const Decay<Real>& decay, size_t limit) {
  Scoreboard<Shape> board(boxes, scores, decay, limit);
  std::vector<Pick<Real>> bests(board.vectors()), picks;
  for (size_t i = 0; i < bests.size(); ++i) bests[i] = board.best_in(i);
  Tournament<Real> tournament(bests);
  picks.reserve(smaller(boxes.size(), limit));
  while (picks.size() < limit && tournament.best().index != Tournament<Real>::kNone.index) {
    const Pick<Real> best = tournament.best();
    if (board.score_of(best.index) == best.score) {
      picks.push_back(best);
      board.pick(best.index);
    }
    const uint32_t vector = board.vector_of(best.index);
    tournament.replace(vector, board.best_in(vector));
  }
  for (size_t i = 0; i < boxes.size(); ++i) scores[i] = board.score_of(i);
  return picks;
}

}  // namespace torch_ops::nms::TORCH_OPS_ISA
