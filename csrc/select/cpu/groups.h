// Splits boxes into the groups that suppression takes as independent problems.
#pragma once

#include <algorithm>
#include <vector>

#include "core/sort.h"

namespace torch_ops::select {

class Groups {
 public:
  // `ids` has a number for each box.
  explicit Groups(const std::vector<int64_t>& ids) : grouped_(ids.size()), starts_{0} {
    const int64_t count = ids.size();
    for (int64_t i = 0; i < count; ++i) grouped_[i] = {ids[i], i};
    sort_by_key(grouped_);
    for (int64_t i = 1; i <= count; ++i) {
      if (i == count || grouped_[i].key != grouped_[i - 1].key) starts_.push_back(i);
    }
  }

  int64_t count() const { return starts_.size() - 1; }
  int64_t size_of(int64_t group) const { return starts_[group + 1] - starts_[group]; }

  // The position in `ids` of a group's i-th box. Those rise with i.
  int64_t member(int64_t group, int64_t i) const { return grouped_[starts_[group] + i].index; }

 private:
  std::vector<Keyed> grouped_;
  std::vector<int64_t> starts_;
};

}  // namespace torch_ops::select
