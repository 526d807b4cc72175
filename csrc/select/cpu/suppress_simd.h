// Each box that is kept strikes out its neighbours, a vector at a time.
// Compiled once per instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::select::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

template <class Shape, class Real>
[[gnu::flatten]] void strike_out(const std::vector<Shape>& boxes, const Rule<Real>& rule,
                                 std::vector<int32_t>& kept) {
  using V = Vec<Real>;
  constexpr uint32_t kWidth = kLanes<Real>;
  struct Slots : BoxLanes<Shape> {
    Mask<Real> struck;
  };
  const Layout<Shape> layout(boxes, rule, kWidth);
  const size_t vectors = ceil_div<size_t>(layout.slot_count, kWidth);
  Scratch memory;
  Slots* const slots = memory.reserve<Slots>(vectors + 1);
  __builtin_memset(static_cast<void*>(slots), 0, vectors * sizeof(Slots));
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (const int32_t slot = layout.slots[i]; slot >= 0)
      slots[slot / kWidth].set(slot % kWidth, boxes[i], rule.extra);
  }

  const V threshold = broadcast<V>(rule.threshold);
  for (size_t i = 0; i < boxes.size() && static_cast<int64_t>(kept.size()) < rule.max_kept; ++i) {
    const int32_t slot = layout.slots[i];
    if (slot >= 0 && slots[slot / kWidth].struck[slot % kWidth]) continue;
    kept.push_back(static_cast<int32_t>(i));
    if (slot < 0 || rule.threshold >= 1) continue;
    // A kept box is never looked at again, so later ones need not measure it.
    if (kIsRotated<Shape>) slots[slot / kWidth].struck[slot % kWidth] = -1;
    const Probe<Shape> winner(boxes[i], rule.threshold, rule.extra);
    layout.template for_each_run<kWidth>(boxes[i], slot + 1, [&](Range<size_t> run) {
      winner.compare(
          slots, run, [&](size_t at, V ious) { slots[at].struck |= ious > threshold; },
          [&](size_t at) { return slots[at].struck; });
    });
  }
}

}  // namespace torch_ops::select::TORCH_OPS_ISA
