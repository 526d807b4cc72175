// Words that stand for a set of lanes or rows.
#pragma once

#include <cstdint>

namespace torch_ops::cuda {

// The position of the lowest bit that is set.
__device__ inline int lowest_bit(uint32_t bits) { return __popc(~bits & (bits - 1)); }

}  // namespace torch_ops::cuda
