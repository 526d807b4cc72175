#include "pool/cpu/staging.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/staging_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

template <class Real>
StageRow<Real> row_stager(DType type) {
  StageRow<Real> stager = nullptr;
  with_pixel_type_of<Real>(
      type, [&](auto pixel) { stager = TORCH_OPS_FOR_ACTIVE_ISA(stage_row<decltype(pixel)>); });
  return stager;
}

template StageRow<float> row_stager(DType);
template StageRow<double> row_stager(DType);

}  // namespace torch_ops::pool
