// Each box that is kept strikes out its neighbours, a vector at a time.
// Compiled once per instruction set.

#include "boxes/lanes_simd.h"

namespace torch_ops::select::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

// `keys` ranks the boxes, or is empty if they are in order already.
template <class Shape, class Real>
[[gnu::flatten]] void strike_out(const std::vector<Shape>& boxes, const Keys& keys,
                                 const Rule<Real>& rule, std::vector<int32_t>& kept) {
  using V = Vec<Real>;
  constexpr uint32_t kWidth = kLanes<Real>;
  constexpr size_t kCachedBytes = 64 << 10, kAhead = 4;
  Layout<Shape> layout(boxes, rule, kWidth);
  const size_t slot_count = layout.owners.size(), vectors = ceil_div<size_t>(slot_count, kWidth);
  // The marks are apart from the boxes, so that they stay in cache. kNoSlot finds one before them.
  const size_t bytes = (vectors + 1) * sizeof(V) + vectors * sizeof(BoxLanes<Shape>);
  alignas(64) char few[8 << 10];
  Scratch many;
  auto* const marks =
      reinterpret_cast<Mask<Real>*>(bytes <= sizeof few ? few : many.reserve<char>(bytes)) + 1;
  auto* const lanes = reinterpret_cast<BoxLanes<Shape>*>(marks + vectors);
  __builtin_memset(marks - 1, 0, (vectors + 1) * sizeof(V));
  using Mark = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  Mark* const struck = reinterpret_cast<Mark*>(marks);
  for (size_t at = 0; at < vectors; ++at) {
    const Shape* owners[kWidth];
    TORCH_OPS_UNROLL
    for (uint32_t lane = 0; lane < kWidth; ++lane)
      owners[lane] = &boxes[layout.owners[smaller(at * kWidth + lane, slot_count - 1)]];
    gather_boxes(owners, rule.extra, lanes[at]);
  }

  const V threshold = broadcast<V>(rule.threshold);
  const int32_t* const slots = layout.slots.data();
  const auto is_struck = [&](size_t box) { return load<Mark>(struck + slots[box]) != 0; };
  Ranking ranking(keys, boxes.size());
  const auto has_room = [&] { return static_cast<int64_t>(kept.size()) < rule.max_kept; };
  while (has_room() && ranking.next_band(is_struck)) {
    for (size_t rank = 0; rank < ranking.size() && has_room(); ++rank) {
      const size_t i = ranking[rank];
      if (is_struck(i)) continue;
      kept.push_back(static_cast<int32_t>(i));
      const int32_t slot = slots[i];
      if (slot < 0 || rule.threshold >= 1) continue;
      if (bytes > kCachedBytes && rank + 2 * kAhead < ranking.size()) {
        prefetch(&boxes[ranking[rank + 2 * kAhead]], 0);
        prefetch(slots + ranking[rank + 2 * kAhead], 0);
        const uint32_t soon = larger(slots[ranking[rank + kAhead]], 0) / kWidth;
        prefetch(marks + soon, 0);
        for (int line = -2; line < 5; ++line) prefetch(lanes + soon, line * kCacheLine);
      }
      // A kept box is never looked at again, so later ones need not measure it.
      if (kIsRotated<Shape>) store(struck + slot, Mark{-1});
      const Probe<Shape> winner(boxes[i], rule.threshold, rule.extra);
      layout.template for_each_run<kWidth>(
          boxes[i], keys.empty() ? slot + 1 : 0, [&](Range<size_t> run) {
            winner.compare(
                lanes, run, [&](size_t at, V ious) { marks[at] |= ious > threshold; },
                [&](size_t at) { return marks[at]; });
          });
    }
  }
}

}  // namespace torch_ops::select::TORCH_OPS_ISA
