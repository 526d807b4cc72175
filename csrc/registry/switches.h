// Private operators that steer the CPU kernels, for tests and benchmarks.
#pragma once

#include "binding/operators.h"
#include "pool/cpu/routes.h"
#include "simd/isa.h"

namespace torch_ops {

inline void add_switches(Operators operators) {
  operators.add("_isa_names() -> str[]", TORCH_BOX(&simd::isa_names));
  operators.add("_limit_isa(str limit) -> str", TORCH_BOX(&simd::limit_isa));
  operators.add("_force_route(str name) -> int", TORCH_BOX(&pool::force_route));
}

}  // namespace torch_ops
