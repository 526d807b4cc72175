// A copy that reorders axes, as the kernels of both devices receive it.
#pragma once

#include <vector>

#include "core/contexts.h"

namespace torch_ops::rearrange {

// Strides count bytes. In a Plan, `from` is the streams' side and `to` is the packed side.
struct Loop {
  int64_t size, from, to;
};

// Each step of `loops` is a row. A row pairs `ways` streams of `length` elements with the packed
// run that takes one element from each stream in turn. With one way it is a plain copy.
struct Plan {
  char* streams;
  char* packed;
  bool packs;  // whether the packed side is the output
  int64_t element_bytes, length, ways;
  std::vector<Loop> way_loops;  // where each stream starts
  std::vector<Loop> loops;      // outermost first; never empty
  void* output;
  int64_t output_bytes;
};

inline constexpr int64_t kMaxWays = 1024;

void run(const CpuContext& context, const Plan& plan);
void run(const CudaContext& context, const Plan& plan);

}  // namespace torch_ops::rearrange
