// How many levels a pyramid may have. They travel in fixed arrays, as a CUDA kernel's arguments.
#pragma once

namespace torch_ops {

inline constexpr int kMaxLevels = 8;

}  // namespace torch_ops
