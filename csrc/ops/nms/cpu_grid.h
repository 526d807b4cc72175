// Lays boxes out by where their centres are, so that a box's possible victims are a few runs.
//
// Boxes of widths a and b whose IoU is above t have centres less than (a + b)(1 - t) / (2 + 2t)
// apart, and b < a / t. So how far a box must look is set by its own size: huge boxes cost the
// others nothing.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/nms/params.h"

namespace torch_ops::nms {

// Cuts an axis at quantiles of the centres, so that outliers and gaps do not crowd a cell.
template <class Real>
class Cuts {
 public:
  // `cells` is a power of two.
  template <class Centre>
  Cuts(int cells, size_t count, Centre centre) : cells_(cells) {
    if (cells == 1) return;
    constexpr size_t kSamplesPerCell = 3;
    // Steps of the golden ratio cannot fall in with the period of a lattice.
    cuts_.resize(cells * kSamplesPerCell);
    for (size_t i = 0; i < cuts_.size(); ++i)
      cuts_[i] = centre(uint64_t{static_cast<uint32_t>(i * 0x9e3779b9)} * count >> 32);
    std::sort(cuts_.begin(), cuts_.end());
    for (int cell = 1; cell < cells; ++cell) cuts_[cell] = cuts_[cell * kSamplesPerCell];
  }

  int cells() const { return cells_; }

  TORCH_OPS_INLINE int cell_of(Real position) const {
    int cell = 0;
    for (int step = cells_ / 2; step > 0; step /= 2)
      cell += -(position >= cuts_[cell + step]) & step;
    return cell;
  }

 private:
  int cells_;
  std::vector<Real> cuts_;  // where each cell but the first starts
};

template <class Real>
class Grid {
 public:
  // Gives each of `members` a slot, from `first_slot` on.
  Grid(const std::vector<Box<Real>>& boxes, const std::vector<int32_t>& members,
       const Rule<Real>& rule, int32_t first_slot, std::vector<int32_t>& slots)
      : rows_(power_of_two(std::sqrt(members.size()) / 8), members.size(),
              [&](size_t i) { return centre(boxes[members[i]].y1, boxes[members[i]].y2); }),
        columns_(power_of_two(members.size() / 25.0 / rows_.cells()), members.size(),
                 [&](size_t i) { return centre(boxes[members[i]].x1, boxes[members[i]].x2); }),
        starts_(rows_.cells() * columns_.cells() + 1),
        extra_(rule.extra),
        // A little lower, since the computed IoU may have been rounded up.
        threshold_(rule.threshold * Real{0.9999}),
        spread_((1 - threshold_) / (2 + 2 * threshold_) * Real{1.001}) {
    for (const int32_t member : members) {
      const Box<Real>& box = boxes[member];
      widest_ = larger(widest_, box.x2 - box.x1 + extra_);
      tallest_ = larger(tallest_, box.y2 - box.y1 + extra_);
      slots[member] = rows_.cell_of(centre(box.y1, box.y2)) * columns_.cells() +
                      columns_.cell_of(centre(box.x1, box.x2));
      ++starts_[slots[member]];
    }
    for (int32_t& start : starts_) start = first_slot += start;
    for (auto member = members.rbegin(); member != members.rend(); ++member)
      slots[*member] = --starts_[slots[*member]];
  }

  // Calls visit(range of slots) for runs that hold every box that `box` could suppress.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_run(const Box<Real>& box, Visit visit) const {
    const Range<int> rows = reach(rows_, box.y1, box.y2, tallest_),
                     columns = reach(columns_, box.x1, box.x2, widest_);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int32_t* starts = starts_.data() + row * columns_.cells();
      visit({starts[columns.begin], starts[columns.end]});
    }
  }

 private:
  static int power_of_two(double at_most) { return at_most < 2 ? 1 : 1 << std::ilogb(at_most); }
  static TORCH_OPS_INLINE Real centre(Real from, Real to) { return from / 2 + to / 2; }

  TORCH_OPS_INLINE Range<int> reach(const Cuts<Real>& cuts, Real from, Real to,
                                    Real longest) const {
    const Real length = to - from + extra_, middle = centre(from, to);
    const Real rounding = 4 * std::numeric_limits<Real>::epsilon() * std::abs(middle);
    const Real distance = (length + smaller(longest, length / threshold_)) * spread_ + rounding;
    return {cuts.cell_of(middle - distance), cuts.cell_of(middle + distance) + 1};
  }

  Cuts<Real> rows_, columns_;
  std::vector<int32_t> starts_;  // of each cell's slots, row by row
  Real extra_, threshold_, spread_, widest_ = 0, tallest_ = 0;
};

// The grids of one problem. A box with no finite, positive area touches nothing and gets no slot.
// If scanning all boxes is quicker, there are no grids, and the slots are in the boxes' order.
template <class Real>
struct Layout {
  static constexpr int32_t kNoSlot = -1;
  std::vector<Grid<Real>> grids;
  std::vector<int32_t> slots;
  int32_t slot_count = 0;

  Layout(const std::vector<Box<Real>>& boxes, const Rule<Real>& rule, int lanes)
      : slots(boxes.size(), kNoSlot) {
    const double count = boxes.size(), winners = smaller<double>(count, rule.max_kept);
    // In comparisons of one vector: a grid costs about 12 per box, and 30 to look a box up.
    const bool scans = winners * (count - winners / 2) / lanes < 12 * count + 30 * winners;
    // Under a low threshold, a box's reach is set by the largest box in a grid. So there each
    // factor of 8 in size gets a grid of its own.
    constexpr int kSizeClasses = 16;
    const bool by_size = rule.threshold < 0.1 && boxes.size() > 1000;
    std::vector<int32_t> classes[kSizeClasses];
    if (!by_size && !scans) classes[0].reserve(boxes.size());
    for (size_t i = 0; i < boxes.size(); ++i) {
      const Real width = boxes[i].x2 - boxes[i].x1 + rule.extra,
                 height = boxes[i].y2 - boxes[i].y1 + rule.extra;
      if (!(width > 0 && height > 0 && is_finite(width * height))) continue;
      if (scans) {
        slots[i] = slot_count++;
        continue;
      }
      const int size_class =
          by_size ? clamped((std::ilogb(larger(width, height)) + 21) / 3, 0, kSizeClasses - 1) : 0;
      classes[size_class].push_back(static_cast<int32_t>(i));
    }
    for (const std::vector<int32_t>& members : classes) {
      if (members.empty()) continue;
      grids.emplace_back(boxes, members, rule, slot_count, slots);
      slot_count += static_cast<int32_t>(members.size());
    }
  }

  // Calls visit(range of slots) for runs that hold every later box that `box` could suppress.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_run(const Box<Real>& box, int32_t slot, Visit visit) const {
    if (grids.empty()) visit({slot + 1, slot_count});
    for (const Grid<Real>& grid : grids) grid.for_each_run(box, visit);
  }
};

}  // namespace torch_ops::nms
