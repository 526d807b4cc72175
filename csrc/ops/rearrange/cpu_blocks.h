// Cuts a plan into blocks that stay in L1: a few rows, or part of one.
#pragma once

#include "core/portable.h"
#include "ops/rearrange/params.h"

namespace torch_ops::rearrange {

inline constexpr int64_t kBlockBytes = 16 << 10;

class Blocks {
 public:
  explicit Blocks(const Plan& plan) : loops_(plan.loops), length_(plan.length) {
    const int64_t position_bytes = plan.ways * plan.element_bytes;
    // Many ways are unpacked in the input's order, so their blocks need not stay in cache.
    const bool is_in_order = !plan.packs && position_bytes > 16 &&
                             plan.length * plan.element_bytes >= 64 &&
                             loops_.back().to == plan.length * position_bytes;
    const int64_t block_bytes = is_in_order ? 4 * kBlockBytes : kBlockBytes;
    length_step_ = smaller(plan.length, larger<int64_t>(block_bytes / position_bytes, 64));
    rows_step_ = larger<int64_t>(block_bytes / (length_step_ * position_bytes), 1);

    // A block's rows come from the innermost loop that is long enough to be worth entering.
    row_axis_ = loops_.size() - 1;
    for (int64_t axis = row_axis_ - 1;
         !is_in_order && axis >= 0 && loops_[row_axis_].size < smaller<int64_t>(rows_step_, 9);
         --axis) {
      if (loops_[axis].size > loops_[row_axis_].size) row_axis_ = axis;
    }
    row_loop = loops_[row_axis_];
    rows_step_ = smaller(rows_step_, row_loop.size);
    loops_[row_axis_] = {ceil_div(row_loop.size, rows_step_), row_loop.from * rows_step_,
                         row_loop.to * rows_step_};
    loops_.push_back({ceil_div(length_, length_step_), length_step_ * plan.element_bytes,
                      length_step_ * position_bytes});

    way_offsets.resize(plan.ways);
    int64_t known = 1;
    for (auto loop = plan.way_loops.rbegin(); loop != plan.way_loops.rend();
         known *= loop++->size) {
      for (int64_t way = known; way < known * loop->size; ++way)
        way_offsets[way] = way_offsets[way - known] + loop->from;
    }
    joined_offsets.resize(plan.ways > 1 && rows_step_ > 1 && !is_in_order ? plan.ways : 0);
    for (size_t way = 0; way < joined_offsets.size(); ++way)
      joined_offsets[way] = way * rows_step_ * length_ * plan.element_bytes;
  }

  int64_t count() const {
    int64_t count = 1;
    for (const Loop& loop : loops_) count *= loop.size;
    return count;
  }

  // Calls visit(stream offset, packed offset, rows, length) for each block in the range.
  template <class Visit>
  TORCH_OPS_INLINE void for_each(Range<int64_t> range, Visit visit) const {
    std::vector<int64_t> digits(loops_.size());
    int64_t from = 0, to = 0, rest = range.begin;
    for (size_t axis = loops_.size(); axis-- > 0; rest /= loops_[axis].size) {
      digits[axis] = rest % loops_[axis].size;
      from += digits[axis] * loops_[axis].from;
      to += digits[axis] * loops_[axis].to;
    }
    for (int64_t block = range.begin; block < range.end; ++block) {
      visit(from, to, smaller(rows_step_, row_loop.size - digits[row_axis_] * rows_step_),
            smaller(length_step_, length_ - digits.back() * length_step_));
      for (size_t axis = loops_.size(); axis-- > 0;) {
        const Loop& loop = loops_[axis];
        const int64_t step = digits[axis] + 1 < loop.size ? 1 : -digits[axis];
        digits[axis] += step;
        from += step * loop.from;
        to += step * loop.to;
        if (step == 1) break;
      }
    }
  }

  Loop row_loop;
  std::vector<int64_t> way_offsets;
  std::vector<int64_t> joined_offsets;  // of the streams in a buffer that holds a block's rows

 private:
  std::vector<Loop> loops_;
  int64_t length_, length_step_, rows_step_, row_axis_;
};

}  // namespace torch_ops::rearrange
