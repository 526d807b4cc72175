// Greedy suppression on the CPU.
#pragma once

#include <vector>

#include "select/rule.h"

namespace torch_ops::select {

// `boxes` are in order from best to worst. `groups` has a number for each, or is empty for one
// group. Returns the positions of those kept, rising.
template <class Shape>
std::vector<int32_t> suppress(const std::vector<Shape>& boxes, const std::vector<int64_t>& groups,
                              const Rule<typename Shape::Value>& rule);

}  // namespace torch_ops::select
