// One round of simd/each_isa.h. Each file here builds on the ones before it.

// clang-format off
#include "simd/vec.h"
#include TORCH_OPS_PRIMITIVES
#include "simd/convert.h"
#include "simd/transpose.h"
#include TORCH_OPS_SIMD_SOURCE
// clang-format on

#undef TORCH_OPS_ISA
#undef TORCH_OPS_VECTOR_BYTES
#undef TORCH_OPS_PRIMITIVES
