// Lays boxes out by where their centres are in x and y, so that a box's possible victims are a few
// runs. The shape's Reach says how far those go.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "select/rule.h"

namespace torch_ops::select {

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

template <class Shape>
class Grid {
 public:
  using Real = typename Shape::Value;

  // Gives each of `members` a slot, from `first_slot` on.
  Grid(const std::vector<Shape>& boxes, const std::vector<int32_t>& members, const Rule<Real>& rule,
       int32_t first_slot, std::vector<int32_t>& slots)
      : rows_(power_of_two(std::sqrt(members.size()) / kRowsSparser), members.size(),
              [&](size_t i) { return centre(boxes[members[i]], kY); }),
        columns_(power_of_two(members.size() / kBoxesPerCell / rows_.cells()), members.size(),
                 [&](size_t i) { return centre(boxes[members[i]], kX); }),
        starts_(rows_.cells() * columns_.cells() + 1),
        extra_(rule.extra),
        reach_(rule.threshold) {
    for (const int32_t member : members) {
      const Shape& box = boxes[member];
      widest_ = larger(widest_, length(box, kX));
      tallest_ = larger(tallest_, length(box, kY));
      slots[member] =
          rows_.cell_of(centre(box, kY)) * columns_.cells() + columns_.cell_of(centre(box, kX));
      ++starts_[slots[member]];
    }
    // Each cell's end, which becomes its start as it is filled from the back.
    starts_[0] += first_slot;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (auto member = members.rbegin(); member != members.rend(); ++member)
      slots[*member] = --starts_[slots[*member]];
  }

  // Calls visit(range of slots) for runs that hold every box that `box` could suppress.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_run(const Shape& box, Visit visit) const {
    const Range<int> rows = cells_near(box, kY, rows_, tallest_);
    const Range<int> columns = cells_near(box, kX, columns_, widest_);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int32_t* starts = starts_.data() + row * columns_.cells();
      visit({starts[columns.begin], starts[columns.end]});
    }
  }

 private:
  // Every row that a box reaches is a run of its own, so rows are fewer than columns.
  static constexpr double kBoxesPerCell = 25, kRowsSparser = 8;

  static int power_of_two(double at_most) { return at_most < 2 ? 1 : 1 << std::ilogb(at_most); }

  static TORCH_OPS_INLINE Real centre(const Shape& box, int axis) {
    return box.bounds().low[axis] / 2 + box.bounds().high[axis] / 2;
  }

  TORCH_OPS_INLINE Real length(const Shape& box, int axis) const {
    return box.bounds().high[axis] - box.bounds().low[axis] + extra_;
  }

  TORCH_OPS_INLINE Range<int> cells_near(const Shape& box, int axis, const Cuts<Real>& cuts,
                                         Real longest) const {
    const Real middle = centre(box, axis);
    // Two centres and one sum are rounded.
    const Real rounding = 4 * std::numeric_limits<Real>::epsilon() * std::abs(middle);
    const Real distance = reach_(length(box, axis), longest) + rounding;
    return {cuts.cell_of(middle - distance), cuts.cell_of(middle + distance) + 1};
  }

  Cuts<Real> rows_, columns_;
  std::vector<int32_t> starts_;  // of each cell's slots, row by row
  Real extra_, widest_ = 0, tallest_ = 0;
  typename Shape::Reach reach_;
};

// The grids of one problem. A box with no finite, positive area touches nothing and gets no slot.
// If scanning all boxes is quicker, there are no grids, and the slots are in the boxes' order.
template <class Shape>
struct Layout {
  using Real = typename Shape::Value;
  static constexpr int32_t kNoSlot = -1;
  std::vector<Grid<Shape>> grids;
  std::vector<int32_t> slots;
  int32_t slot_count = 0;

  Layout(const std::vector<Shape>& boxes, const Rule<Real>& rule, int lanes)
      : slots(boxes.size(), kNoSlot) {
    const double count = boxes.size(), winners = smaller<double>(count, rule.max_kept);
    constexpr double kCostToPlace = 12, kCostToLookUp = 30;  // in comparisons of one vector
    const bool scans =
        winners * (count - winners / 2) / lanes < kCostToPlace * count + kCostToLookUp * winners;
    // Under a low threshold, a box's reach is set by the largest box in a grid. So there each
    // factor of 8 in size gets a grid of its own.
    constexpr int kSizeClasses = 16;
    const bool by_size = rule.threshold < 0.1 && boxes.size() > 1000;
    std::vector<int32_t> classes[kSizeClasses];
    if (!by_size && !scans) classes[0].reserve(boxes.size());
    for (size_t i = 0; i < boxes.size(); ++i) {
      const auto& bounds = boxes[i].bounds();
      const Real width = bounds.high[kX] - bounds.low[kX] + rule.extra;
      const Real height = bounds.high[kY] - bounds.low[kY] + rule.extra;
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
  TORCH_OPS_INLINE void for_each_run(const Shape& box, int32_t slot, Visit visit) const {
    if (grids.empty()) visit({slot + 1, slot_count});
    for (const Grid<Shape>& grid : grids) grid.for_each_run(box, visit);
  }
};

}  // namespace torch_ops::select
