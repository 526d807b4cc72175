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
  struct Slots {
    BoxLanes<Shape> boxes;
    decltype(V{} > V{}) struck;
  };
  const Layout<Shape> layout(boxes, rule, kWidth);
  const size_t vectors = ceil_div<size_t>(layout.slot_count, kWidth);
  Scratch memory;
  Slots* const slots = memory.reserve<Slots>(vectors + 1);
  __builtin_memset(static_cast<void*>(slots), 0, vectors * sizeof(Slots));
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (const int32_t slot = layout.slots[i]; slot >= 0)
      slots[slot / kWidth].boxes.set(slot % kWidth, boxes[i], rule.extra);
  }

  const V threshold = broadcast<V>(rule.threshold), extra = broadcast<V>(rule.extra);
  for (size_t i = 0; i < boxes.size() && static_cast<int64_t>(kept.size()) < rule.max_kept; ++i) {
    const int32_t slot = layout.slots[i];
    if (slot >= 0 && slots[slot / kWidth].struck[slot % kWidth]) continue;
    kept.push_back(static_cast<int32_t>(i));
    if (slot < 0 || rule.threshold >= 1) continue;
    const auto winner = BoxLanes<Shape>::of(boxes[i], rule.extra);
    // Whole vectors take in a few more boxes, for which the test is just as valid.
    layout.for_each_run(boxes[i], slot, [&](Range<int32_t> run) {
      Slots* const end = slots + (run.end + kWidth - 1) / kWidth;
      for (Slots* each = slots + run.begin / kWidth; each < end; ++each) {
        each->struck |= winner.iou_with(each->boxes, extra) > threshold;
      }
    });
  }
}

}  // namespace torch_ops::select::TORCH_OPS_ISA
