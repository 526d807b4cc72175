#include <vector>

#include "core/rows.h"
#include "core/scratch.h"
#include "core/write_in_order.h"
#include "ops/images/masks/params.h"
#include "pool/resample/axis_filter.h"

#define TORCH_OPS_SIMD_SOURCE "ops/images/masks/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::masks {

void run(const CpuContext&, const Params& params) {
  const auto write_rows = TORCH_OPS_FOR_ACTIVE_ISA(write_rows);
  write_in_order(params.output, params.output_bytes(), params.count * params.height,
                 [&](Range<int64_t> rows) { write_rows(params, rows); });
}

}  // namespace torch_ops::masks
