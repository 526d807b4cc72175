// Lays boxes out by where their centres are along two axes, so that a box's possible victims are a
// few runs. The shape's Reach says how far those go.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "boxes/reach.h"
#include "select/cpu/sample.h"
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
    cuts_.resize(cells * kSamplesPerCell);
    for (size_t i = 0; i < cuts_.size(); ++i) cuts_[i] = centre(scattered_index(i, count));
    std::sort(cuts_.begin(), cuts_.end());
    for (int cell = 1; cell < cells; ++cell) cuts_[cell] = cuts_[cell * kSamplesPerCell];
  }

  // Several searches go in step, since each one alone would wait on its loads.
  template <size_t kCount>
  TORCH_OPS_INLINE std::array<int, kCount> cells_of(
      const std::array<Real, kCount>& positions) const {
    std::array<int, kCount> cells{};
    for (int step = cells_ / 2; step > 0; step /= 2) {
      const Real* const cuts = cuts_.data() + step;
      TORCH_OPS_UNROLL
      for (size_t i = 0; i < kCount; ++i) cells[i] += -(positions[i] >= cuts[cells[i]]) & step;
    }
    return cells;
  }

 private:
  int cells_;
  std::vector<Real> cuts_;  // where each cell but the first starts
};

// All that a grid needs of a box: its bounds' centre and length along each axis.
template <class Shape>
class Extent {
 public:
  using Real = typename Shape::Value;

  TORCH_OPS_INLINE Extent(const Shape& box, Real extra) : bounds_(box.bounds()), extra_(extra) {}

  TORCH_OPS_INLINE Real centre(int axis) const {
    return bounds_.low[axis] / 2 + bounds_.high[axis] / 2;
  }

  TORCH_OPS_INLINE Real length(int axis) const {
    return bounds_.high[axis] - bounds_.low[axis] + extra_;
  }

  // Whether it has a finite, positive measure, without which it overlaps nothing.
  TORCH_OPS_INLINE bool is_solid() const {
    Real least = length(0), product = length(0);
    TORCH_OPS_UNROLL
    for (int axis = 1; axis < Shape::kAxes; ++axis) {
      least = smaller(least, length(axis));
      product *= length(axis);
    }
    return least > 0 && is_finite(product);
  }

 private:
  const Aligned<Shape::kAxes, Real>& bounds_;
  Real extra_;
};

// Which axes a grid cuts, and how finely. Both counts are powers of two.
struct GridPlan {
  int row_axis, column_axis, rows, columns;

  // Columns run along the axis that parts the boxes best. Rows are worth their cost only as far as
  // another axis parts the boxes that this one leaves together, which on a line none does.
  template <class Shape, class Real = typename Shape::Value>
  static GridPlan of(const std::vector<Shape>& boxes, const std::vector<int32_t>& members,
                     const Rule<Real>& rule, int effort) {
    constexpr int kAxes = Shape::kAxes;
    // Every row that a box reaches is a run of its own, so rows are fewer than columns.
    constexpr double kBoxesPerCell = 25, kRowsSparser = 8;
    const double root = std::sqrt(members.size());
    const Reach<Shape> reach(rule.threshold);

    // The root of the boxes has half as many pairs as there are boxes, so counting those pairs
    // estimates one box's neighbours. Each bit of an index is an axis along which a pair is near.
    std::vector<std::array<Real, kAxes>> sample;
    sample.reserve(static_cast<size_t>(root));
    int64_t pairs[1 << kAxes] = {};
    while (sample.size() + 1 <= root) {
      const Extent<Shape> own(boxes[members[scattered_index(sample.size(), members.size())]],
                              rule.extra);
      std::array<Real, kAxes> centre, distance;
      for (int axis = 0; axis < kAxes; ++axis) {
        centre[axis] = own.centre(axis);
        distance[axis] = reach(own.length(axis), own.length(axis));
      }
      for (const auto& other : sample) {
        int near = 0;
        TORCH_OPS_UNROLL
        for (int axis = 0; axis < kAxes; ++axis)
          near |= (std::abs(centre[axis] - other[axis]) <= distance[axis]) << axis;
        if (near) ++pairs[near];
      }
      sample.push_back(centre);
    }
    const auto neighbours = [&](int axis, int other_axis) {
      const int both = 1 << axis | 1 << other_axis;
      double sum = 1;
      for (int near = 0; near < 1 << kAxes; ++near)
        sum += (near & both) == both ? 2 * pairs[near] : 0;
      return sum;
    };

    int across = 0;
    for (int axis = 1; axis < kAxes; ++axis) {
      if (neighbours(axis, axis) < neighbours(across, across)) across = axis;
    }
    int down = (across + 1) % kAxes;
    if (const int third = (across + 2) % kAxes;
        neighbours(across, third) < neighbours(across, down))
      down = third;
    // For evenly spread boxes this is the root too. It is doubled, since the sample is small.
    const double spread = 2 * neighbours(across, across) / std::sqrt(neighbours(across, down));
    const int rows = power_of_two(smaller(root, spread) * std::sqrt(effort) / kRowsSparser);
    return {down, across, rows, power_of_two(members.size() * effort / kBoxesPerCell / rows)};
  }

  static int power_of_two(double at_most) { return at_most < 2 ? 1 : 1 << std::ilogb(at_most); }
};

template <class Shape>
class Grid {
 public:
  using Real = typename Shape::Value;

  // Gives each of `members` a slot, from `first_slot` on.
  Grid(const std::vector<Shape>& boxes, const std::vector<int32_t>& members, const Rule<Real>& rule,
       int effort, int32_t first_slot, std::vector<int32_t>& slots)
      : plan_(GridPlan::of(boxes, members, rule, effort)),
        rows_(plan_.rows, members.size(),
              [&](size_t i) { return Extent(boxes[members[i]], 0).centre(plan_.row_axis); }),
        columns_(plan_.columns, members.size(),
                 [&](size_t i) { return Extent(boxes[members[i]], 0).centre(plan_.column_axis); }),
        starts_(plan_.rows * plan_.columns + 1),
        reach_(rule.threshold) {
    // Copies, which the compiler can keep in registers.
    const GridPlan plan = plan_;
    Lengths shortest, longest{};
    shortest.fill(std::numeric_limits<Real>::infinity());
    constexpr size_t kTogether = 8;
    for (size_t first = 0; first < members.size(); first += kTogether) {
      std::array<Real, kTogether> down{}, across{};
      const size_t count = smaller(members.size() - first, kTogether);
      for (size_t i = 0; i < count; ++i) {
        const Extent box(boxes[members[first + i]], rule.extra);
        TORCH_OPS_UNROLL
        for (int axis = 0; axis < Shape::kAxes; ++axis) {
          shortest[axis] = smaller(shortest[axis], box.length(axis));
          longest[axis] = larger(longest[axis], box.length(axis));
        }
        down[i] = box.centre(plan.row_axis);
        across[i] = box.centre(plan.column_axis);
      }
      const auto rows = rows_.cells_of(down), columns = columns_.cells_of(across);
      for (size_t i = 0; i < count; ++i) {
        const int cell = rows[i] * plan.columns + columns[i];
        slots[members[first + i]] = cell;
        ++starts_[cell];
      }
    }
    shortest_ = shortest;
    longest_ = longest;
    // Each cell's end, which becomes its start as it is filled from the back.
    starts_[0] += first_slot;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (auto member = members.rbegin(); member != members.rend(); ++member)
      slots[*member] = --starts_[slots[*member]];
  }

  // Calls visit(range of slots) for rising runs that hold every box that `box` could suppress.
  template <class Visit>
  TORCH_OPS_INLINE void for_each_run(const Extent<Shape>& box, Visit visit) const {
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < Shape::kAxes; ++axis) {
      if (!reach_.can_pair(box.length(axis), shortest_[axis], longest_[axis])) return;
    }
    const Range<int> rows = cells_near(box, plan_.row_axis, rows_);
    const Range<int> columns = cells_near(box, plan_.column_axis, columns_);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int32_t* starts = starts_.data() + row * plan_.columns;
      visit({starts[columns.begin], starts[columns.end]});
    }
  }

 private:
  using Lengths = std::array<Real, Shape::kAxes>;

  TORCH_OPS_INLINE Range<int> cells_near(const Extent<Shape>& box, int axis,
                                         const Cuts<Real>& cuts) const {
    const Real middle = box.centre(axis);
    // Two centres and one sum are rounded.
    const Real rounding = 4 * std::numeric_limits<Real>::epsilon() * std::abs(middle);
    const Real distance = reach_(box.length(axis), longest_[axis]) + rounding;
    const auto ends = cuts.cells_of(std::array{middle - distance, middle + distance});
    return {ends[0], ends[1] + 1};
  }

  GridPlan plan_;
  Cuts<Real> rows_, columns_;
  std::vector<int32_t> starts_;  // of each cell's slots, row by row
  Lengths shortest_, longest_;
  Reach<Shape> reach_;
};

// The grids of one problem. A box that is not solid touches nothing and gets no slot.
// If scanning all boxes is quicker, there are no grids, and the slots are in the boxes' order.
template <class Shape>
class Layout {
 public:
  using Real = typename Shape::Value;
  static constexpr int32_t kNoSlot = -1;
  std::vector<int32_t> slots;
  int32_t slot_count = 0;

  // `effort` is the cost of visiting a box, in plain comparisons. A higher one makes grids finer.
  Layout(const std::vector<Shape>& boxes, const Rule<Real>& rule, int lanes, int effort = 1)
      : slots(boxes.size(), kNoSlot), extra_(rule.extra) {
    const double count = boxes.size(), winners = smaller<double>(count, rule.max_kept);
    constexpr double kCostToPlace = 12, kCostToLookUp = 30;  // in comparisons of one vector
    if (effort * winners * (count - winners / 2) / lanes >=
        kCostToPlace * count + kCostToLookUp * winners) {
      make_grids(boxes, rule, effort);
      return;
    }
    for (size_t i = 0; i < boxes.size(); ++i) {
      if (Extent(boxes[i], extra_).is_solid()) slots[i] = slot_count++;
    }
  }

  // Calls visit(range of vectors of kWidth slots) for runs that hold every box that `box` could
  // suppress, and a few more. No vector comes twice. Slots below `first` may be left out.
  template <size_t kWidth, class Visit>
  TORCH_OPS_INLINE void for_each_run(const Shape& box, size_t first, Visit visit) const {
    if (grids_.empty()) return visit({first / kWidth, ceil_div<size_t>(slot_count, kWidth)});
    const Extent extent(box, extra_);
    size_t done = 0;
    for (const Grid<Shape>& grid : grids_) {
      grid.for_each_run(extent, [&](Range<int32_t> run) __attribute__((always_inline)) {
        const size_t begin = larger(static_cast<size_t>(run.begin) / kWidth, done);
        done = ceil_div<size_t>(run.end, kWidth);
        visit({begin, done});
      });
    }
  }

 private:
  // Boxes that would spoil each other's reach get separate grids: those that are thin along
  // different axes and, under a low threshold, each factor of 4 in size.
  [[gnu::noinline]] void make_grids(const std::vector<Shape>& boxes, const Rule<Real>& rule,
                                    int effort) {
    constexpr int kSizes = 24, kForms = 1 << Shape::kAxes;
    constexpr Real kThin = 1.0 / 16;
    const bool splits = boxes.size() * effort > 1000, by_size = splits && rule.threshold < 0.1;
    std::vector<int32_t> classes[kSizes * kForms];
    if (!by_size) classes[0].reserve(boxes.size());
    for (size_t i = 0; i < boxes.size(); ++i) {
      const Extent box(boxes[i], extra_);
      if (!box.is_solid()) continue;
      int which = 0;
      if (splits) {
        Real longest = box.length(0);
        TORCH_OPS_UNROLL
        for (int axis = 1; axis < Shape::kAxes; ++axis) longest = larger(longest, box.length(axis));
        TORCH_OPS_UNROLL
        for (int axis = 0; axis < Shape::kAxes; ++axis)
          which |= (box.length(axis) < kThin * longest) << axis;
        if (by_size) which += kForms * clamped((std::ilogb(longest) + 21) / 2, 0, kSizes - 1);
      }
      classes[which].push_back(static_cast<int32_t>(i));
    }
    for (const std::vector<int32_t>& members : classes) {
      if (members.empty()) continue;
      grids_.emplace_back(boxes, members, rule, effort, slot_count, slots);
      slot_count += static_cast<int32_t>(members.size());
    }
  }

  std::vector<Grid<Shape>> grids_;
  Real extra_;
};

}  // namespace torch_ops::select
