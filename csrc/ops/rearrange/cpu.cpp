#include "core/write_in_order.h"
#include "ops/rearrange/cpu_blocks.h"

#define TORCH_OPS_SIMD_SOURCE "ops/rearrange/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::rearrange {

void run(const CpuContext&, const Plan& plan) {
  const auto move_blocks = plan.packs ? TORCH_OPS_FOR_ACTIVE_ISA(move_blocks<true>)
                                      : TORCH_OPS_FOR_ACTIVE_ISA(move_blocks<false>);
  const Blocks blocks(plan);
  write_in_order(plan.output, plan.output_bytes, blocks.count(),
                 [&](Range<int64_t> range) { move_blocks(plan, blocks, range); });
}

}  // namespace torch_ops::rearrange
