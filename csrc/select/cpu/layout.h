// Gives the boxes of one problem slots, in which those that may overlap lie close together.
#pragma once

#include "select/cpu/grid.h"
#include "select/rule.h"

namespace torch_ops::select {

// A box that is not solid touches nothing and gets no slot. If scanning all boxes is quicker, there
// are no grids, and the slots are in the boxes' order.
template <class Shape>
class Layout {
 public:
  using Real = typename Shape::Value;
  static constexpr int32_t kNoSlot = -1;
  std::vector<int32_t> slots;   // by box
  std::vector<int32_t> owners;  // by slot

  // `effort` is the cost of visiting a box, in plain comparisons. A higher one makes grids finer.
  [[gnu::noinline]] Layout(const std::vector<Shape>& boxes, const Rule<Real>& rule, int lanes,
                           int effort = 1)
      : slots(boxes.size(), kNoSlot), owners(boxes.size()), extra_(rule.extra) {
    const double count = boxes.size(), winners = smaller<double>(count, rule.max_kept);
    constexpr double kCostToPlace = 6, kCostToLookUp = 24;  // in comparisons of one vector
    if (effort * winners * (count - winners / 2) / lanes >
        kCostToPlace * count + kCostToLookUp * winners) {
      make_grids(boxes, rule, effort);
    } else {
      size_t solid = 0;
      for (size_t i = 0; i < boxes.size(); ++i) {
        owners[solid] = static_cast<int32_t>(i);
        solid += Extent(boxes[i], extra_).is_solid();
      }
      owners.resize(solid);
    }
    for (size_t slot = 0; slot < owners.size(); ++slot)
      slots[owners[slot]] = static_cast<int32_t>(slot);
  }

  // Calls visit(range of vectors of kWidth slots) for runs that hold every box that `box` could
  // suppress, and a few more. No vector comes twice. Slots below `first` may be left out.
  template <size_t kWidth, class Visit>
  TORCH_OPS_INLINE void for_each_run(const Shape& box, int32_t first, Visit visit) {
    Range<int32_t> all{first, static_cast<int32_t>(owners.size())};
    Range<int32_t>*const begin = grids_.empty() ? &all : runs_.data(),
                         *end = begin + grids_.empty();
    for (const Grid<Shape>& grid : grids_) end = grid.list_runs({box, extra_}, end);
    size_t done = 0;
    for (const Range<int32_t>* run = begin; run < end; ++run) {
      const size_t from = larger(static_cast<size_t>(run->begin) / kWidth, done);
      done = ceil_div<size_t>(run->end, kWidth);
      visit({from, done});
    }
  }

 private:
  // Boxes that would spoil each other's reach get separate grids: those that are thin along
  // different axes, and those of very different sizes, or under a low threshold each factor of 4.
  void make_grids(const std::vector<Shape>& boxes, const Rule<Real>& rule, int effort) {
    const Reach<Shape> reach(rule.threshold);
    std::iota(owners.begin(), owners.end(), 0);
    Members<Shape> members{boxes.data(), owners.data(), boxes.size(), extra_};
    const auto add_grid = [&](const Survey<Shape>& survey) {
      const auto first_slot = static_cast<int32_t>(members.indices - owners.data());
      grids_.emplace_back(members, survey, reach, effort, first_slot);
      runs_.resize(runs_.size() + grids_.back().most_runs());
    };

    const Survey<Shape> all(members);
    const bool splits = boxes.size() * effort > 1000;
    const bool fine = splits && rule.threshold < 0.1;
    if (all.are_plain && !fine && (!splits || all.longest[0] < kMixed * all.shortest[0]))
      return add_grid(all);

    std::vector<int32_t> classes[kSizes * kForms];
    for (size_t i = 0; i < boxes.size(); ++i) {
      if (const Extent box(boxes[i], extra_); box.is_solid())
        classes[splits ? class_of(box, fine) : 0].push_back(static_cast<int32_t>(i));
    }
    for (const std::vector<int32_t>& indices : classes) {
      if (indices.empty()) continue;
      members.count = indices.size();
      std::copy(indices.begin(), indices.end(), members.indices);
      add_grid(Survey<Shape>(members));
      members.indices += members.count;
    }
    owners.resize(members.indices - owners.data());
  }

  static constexpr int kSizes = 24, kForms = 1 << Shape::kAxes;
  static constexpr Real kMixed = 256;

  // Sizes go by factors of 4 if `fine`, and else of 128, of which one holds 8 to 1024 pixels.
  static int class_of(const Extent<Shape>& box, bool fine) {
    Real longest = box.length(0);
    TORCH_OPS_UNROLL
    for (int axis = 1; axis < Shape::kAxes; ++axis) longest = larger(longest, box.length(axis));
    int form = 0;
    TORCH_OPS_UNROLL
    for (int axis = 0; axis < Shape::kAxes; ++axis)
      form |= (box.length(axis) < kThin * longest) << axis;
    const int exponent = static_cast<int>(bit_cast<uint64_t>(double{longest}) >> 52) - 1023;
    return form + kForms * clamped(fine ? (exponent + 21) / 2 : (exponent + 81) / 7, 0, kSizes - 1);
  }

  std::vector<Grid<Shape>> grids_;
  std::vector<Range<int32_t>> runs_;  // room for one box's
  Real extra_;
};

}  // namespace torch_ops::select
