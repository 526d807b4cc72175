#include "core/write_in_order.h"
#include "ops/anchors/params.h"

#define TORCH_OPS_SIMD_SOURCE "ops/anchors/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::anchors {

void run(const CpuContext&, const Params& params) {
  with_anchor_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    const auto write_strip = TORCH_OPS_FOR_ACTIVE_ISA(write_strip<T>);
    const int64_t row_size = params.width * params.count;
    write_in_order(params.output, params.height * row_size * 4 * sizeof(T), params.height,
                   [&](Range<int64_t> rows) {
                     for_each_part(Range<int64_t>{0, row_size}, baseline::kTableAnchors,
                                   [&](Range<int64_t> strip) { write_strip(params, strip, rows); });
                   });
  });
}

}  // namespace torch_ops::anchors
