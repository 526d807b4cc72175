#include <algorithm>

#include "core/write_in_order.h"
#include "ops/upsample/params.h"

namespace torch_ops::upsample {

// The size of a block, and how many cover a plane.
struct Blocks {
  int64_t planes, rows, columns;
  Divisor<int64_t> down, across;
};

}  // namespace torch_ops::upsample

#define TORCH_OPS_SIMD_SOURCE "ops/upsample/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::upsample {

// Makes one axis of the images and their channels where it can, for long runs of small planes.
static Params with_planes_joined(Params params) {
  SpreadAxis &outer = params.outer[1], &inner = params.outer[2];
  if (!outer.is_unchanged() || !inner.is_unchanged()) return params;
  if (inner.input_size == 1) inner.input_stride = outer.input_stride;
  if (outer.input_stride != inner.input_size * inner.input_stride) return params;
  inner.input_size *= outer.input_size;
  inner.output_size = Divisor(inner.input_size);
  outer = {};
  return params;
}

void run(const CpuContext&, const Params& given) {
  const Params params = with_planes_joined(given);
  constexpr int64_t kBlockBytes = 32 << 10;
  const auto write_blocks = TORCH_OPS_FOR_ACTIVE_ISA(write_blocks);
  const int64_t rows = ceil_div(kBlockBytes, params.row_bytes());
  const int64_t planes = ceil_div(rows, params.y.output_size.value());
  const int64_t columns = ceil_div(kBlockBytes, params.pixel_bytes);
  const Blocks blocks{planes, rows, columns, Divisor(ceil_div(params.y.output_size.value(), rows)),
                      Divisor(ceil_div(params.x.output_size.value(), columns))};
  write_in_order(params.output, params.output_bytes(),
                 ceil_div(params.planes, planes) * blocks.down.value() * blocks.across.value(),
                 [&](Range<int64_t> range) { write_blocks(params, blocks, range); });
}

}  // namespace torch_ops::upsample
