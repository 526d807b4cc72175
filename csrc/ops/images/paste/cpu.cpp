#include <vector>

#include "core/rows.h"
#include "core/write_in_order.h"
#include "ops/images/paste/geometry.h"

#define TORCH_OPS_SIMD_SOURCE "ops/images/paste/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::paste {

void run(const CpuContext&, const Params& params) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    const auto paint_rows = params.thresholded ? TORCH_OPS_FOR_ACTIVE_ISA(paint_rows<T, Bool>)
                                               : TORCH_OPS_FOR_ACTIVE_ISA(paint_rows<T, T>);
    const int64_t rows = params.boxes.count * params.height;
    write_in_order(params.output, rows * params.width * (params.thresholded ? 1 : sizeof element),
                   rows, [&](Range<int64_t> range) { paint_rows(params, range); });
  });
}

}  // namespace torch_ops::paste
