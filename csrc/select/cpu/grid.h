// Orders boxes by their cells along two axes, so that a box's possible victims are a few runs. The
// shape's Reach says how far those go.
#pragma once

#include <memory>
#include <numeric>

#include "select/cpu/extent.h"

namespace torch_ops::select {

// Which axes a grid cuts, and how finely. Both counts are powers of two.
struct GridPlan {
  Key key;
  int row_axis, column_axis, rows, columns;
  double neighbours;  // that a box is expected to have

  template <class Shape>
  static GridPlan of(const Members<Shape>& members, const Reach<Shape>& reach, int effort) {
    const GridPlan plan = by(Key::kCentre, members, reach, effort);
    if (plan.neighbours < larger<double>(members.count / 8, 2000)) return plan;
    const GridPlan other = by(Key::kLength, members, reach, effort);
    return 4 * other.neighbours < plan.neighbours ? other : plan;
  }

 private:
  // Columns run along the axis that parts the boxes best. Rows are worth their cost only as far as
  // another axis parts the boxes that this one leaves together, which on a line none does.
  template <class Shape, class Real = typename Shape::Value>
  [[gnu::noinline]] static GridPlan by(Key key, const Members<Shape>& members,
                                       const Reach<Shape>& reach, int effort) {
    constexpr int kAxes = Shape::kAxes;
    // Every row that a box reaches is a run of its own, so rows are fewer than columns.
    constexpr double kBoxesPerCell = 25, kRowsSparser = 8;
    const double root = std::sqrt(members.count);

    // The root of the boxes has half as many pairs as there are boxes, so counting those pairs
    // estimates one box's neighbours: near[a][a] along an axis, and near[a][b] along two.
    struct Sampled {
      Four<Real> positions[kAxes];
    };
    const size_t fours = static_cast<size_t>(root / kFour + 0.5);
    std::vector<Sampled> sample(fours);
    Four<int32_t> near[kAxes][kAxes] = {};
    for (size_t i = 0; i < fours * kFour; ++i) {
      const Extent<Shape> own = members[scattered_index(i, members.count)];
      Range<Real> windows[kAxes];
      for (int axis = 0; axis < kAxes; ++axis) {
        sample[i / kFour].positions[axis][i % kFour] = own.position(key, axis);
        windows[axis] = own.window(key, axis, reach, own.length(axis));
      }
      for (size_t other = 0; other < i / kFour; ++other) {
        Four<int32_t> inside[kAxes];
        TORCH_OPS_UNROLL
        for (int a = 0; a < kAxes; ++a) {
          const Four<Real>& at = sample[other].positions[a];
          inside[a] = __builtin_convertvector((at >= windows[a].begin) & (at <= windows[a].end),
                                              Four<int32_t>);
          TORCH_OPS_UNROLL
          for (int b = 0; b <= a; ++b) near[a][b] -= inside[a] & inside[b];
        }
      }
    }
    const auto neighbours = [&](int axis, int other_axis) {
      const Four<int32_t> pairs = near[larger(axis, other_axis)][smaller(axis, other_axis)];
      return 1 + 2.0 * (pairs[0] + pairs[1] + pairs[2] + pairs[3]);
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
    const int columns = power_of_two(members.count * effort / kBoxesPerCell / rows);
    return {key, down, across, rows, columns, neighbours(across, down)};
  }

  // A float must hold every cell's number.
  static int power_of_two(double at_most) { return 1 << std::ilogb(clamped(at_most, 1.0, 0x1p22)); }
};

template <class Shape>
class Grid {
 public:
  using Real = typename Shape::Value;

  // Puts the members in the order of their slots, which start at `first_slot`.
  [[gnu::noinline]] Grid(const Members<Shape>& members, const Survey<Shape>& survey,
                         const Reach<Shape>& reach, int effort, int32_t first_slot, int depth = 0)
      : plan_(GridPlan::of(members, reach, effort)),
        rows_(cuts_along(plan_.row_axis, plan_.rows, 1, members)),
        columns_(cuts_along(plan_.column_axis, plan_.columns, kFinerColumns, members)),
        survey_(survey),
        reach_(reach),
        most_runs_(plan_.rows) {
    plan_.columns = columns_.cells();
    starts_.resize(plan_.rows * plan_.columns + 1);
    sort_by_cell(members);
    if (depth < kMaxDepth) divide_crowded_rows(members, effort, first_slot, depth);
    for (int32_t& start : starts_) start += first_slot;
  }

  size_t most_runs() const { return most_runs_; }

  // Lists rising runs of slots that hold every box that `box` could suppress, and returns their
  // end.
  Range<int32_t>* list_runs(const Extent<Shape>& box, Range<int32_t>* runs) const {
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < Shape::kAxes; ++axis) {
      if (!reach_.can_pair(box.length(axis), survey_.shortest[axis], survey_.longest[axis]))
        return runs;
    }
    const Range<int> rows = cells_near(box, plan_.row_axis, rows_);
    Range<int> columns{};
    for (int row = rows.begin; row < rows.end; ++row) {
      if (!divided_.empty() && divided_[row]) {
        runs = divided_[row]->list_runs(box, runs);
      } else {
        if (columns.end == 0) columns = cells_near(box, plan_.column_axis, columns_);
        const int32_t* const starts = starts_.data() + row * plan_.columns;
        *runs++ = {starts[columns.begin], starts[columns.end]};
      }
    }
    return runs;
  }

 private:
  static constexpr int kMaxDepth = 3, kFinerColumns = 4;

  Cuts<Real> cuts_along(int axis, int cells, int finer, const Members<Shape>& members) const {
    return {cells, finer, members.count,
            [&](size_t i) { return members[i].position(plan_.key, axis); }};
  }

  void sort_by_cell(const Members<Shape> members) {
    const GridPlan plan = plan_;  // a copy, which the compiler can keep in registers
    const int shift = __builtin_ctz(plan.columns);
    const size_t padded = round_up<size_t>(members.count, kFour);
    const std::unique_ptr<int32_t[]> memory(new int32_t[2 * padded]);
    int32_t *const cells = memory.get(), *const indices = cells + padded;
    members.by_fours([&](size_t first, auto positions) __attribute__((always_inline)) {
      Four<Real> down, across;
      positions(plan.key, plan.row_axis, down);
      positions(plan.key, plan.column_axis, across);
      const Four<int32_t> four = rows_.cells_of(down) << shift | columns_.cells_of(across);
      std::memcpy(cells + first, &four, sizeof four);
    });
    // Each cell's end, which becomes its start as it is filled from the back.
    int32_t* const starts = starts_.data();
    for (size_t i = 0; i < members.count; ++i) ++starts[cells[i]];
    std::partial_sum(starts_.begin(), starts_.end(), starts);
    std::copy_n(members.indices, members.count, indices);
    for (size_t i = members.count; i-- > 0;) members.indices[--starts[cells[i]]] = indices[i];
  }

  // Columns that suit all the boxes may not suit a row's, as on the arms of an L or among clumps.
  // Such a row gets a grid of its own.
  void divide_crowded_rows(const Members<Shape>& members, int effort, int32_t first_slot,
                           int depth) {
    const double crowd = larger<double>(128 / effort, plan_.neighbours);
    for (int row = 0; row < plan_.rows; ++row) {
      const int32_t* const starts = starts_.data() + row * plan_.columns;
      Members<Shape> own = members;
      own.indices += starts[0];
      own.count = starts[plan_.columns] - starts[0];
      double pairs = 0;
      for (int column = 0; column < plan_.columns; ++column) {
        const double in_cell = starts[column + 1] - starts[column];
        pairs += in_cell * in_cell;
      }
      if (pairs <= crowd * own.count || own.count == members.count) continue;
      divided_.resize(plan_.rows);
      divided_[row] = std::make_unique<Grid>(own, Survey<Shape>(own), reach_, effort,
                                             first_slot + starts[0], depth + 1);
      most_runs_ += divided_[row]->most_runs();
    }
  }

  TORCH_OPS_INLINE Range<int> cells_near(const Extent<Shape>& box, int axis,
                                         const Cuts<Real>& cuts) const {
    const Range<Real> window = box.window(plan_.key, axis, reach_, survey_.longest[axis]);
    return cuts.cells_from(window.begin, window.end);
  }

  GridPlan plan_;
  Cuts<Real> rows_, columns_;
  std::vector<int32_t> starts_;                 // of each cell's slots, row by row
  std::vector<std::unique_ptr<Grid>> divided_;  // by row, if any is
  Survey<Shape> survey_;
  Reach<Shape> reach_;
  size_t most_runs_;
};

}  // namespace torch_ops::select
