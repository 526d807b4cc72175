// Greedy suppression on the CPU, for nms, batched_nms and generate_proposals.
#pragma once

#include <vector>

#include "ops/nms/params.h"

namespace torch_ops::nms {

// `boxes` are in order from best to worst. Returns the positions of those kept, rising.
template <class Real>
std::vector<int32_t> suppress(const std::vector<Box<Real>>& boxes, const Rule<Real>& rule);

}  // namespace torch_ops::nms
