// Greedy suppression on the CPU.
#pragma once

#include <vector>

#include "select/rule.h"

namespace torch_ops::select {

using Keys = std::vector<int64_t>;

// The lowest key is the best, and among equals the first. Returns the positions of the boxes that
// are kept, from best to worst.
template <class Shape>
std::vector<int32_t> suppress_unranked(const std::vector<Shape>& boxes, const Keys& keys,
                                       const Rule<typename Shape::Value>& rule);

// `boxes` are in order from best to worst. `groups` has a number for each, or is empty for one
// group. Returns the positions of those kept, rising.
template <class Shape>
std::vector<int32_t> suppress(const std::vector<Shape>& boxes, const std::vector<int64_t>& groups,
                              const Rule<typename Shape::Value>& rule);

}  // namespace torch_ops::select
