#include "pool/cpu/run.h"

namespace torch_ops::pool {

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  if (params.dtype == DType::kFloat32) return run_on<float>(context, params, boxes);
  if (params.dtype == DType::kFloat64) return run_on<double>(context, params, boxes);
  run_on_narrow_type(context, params, boxes);
}

}  // namespace torch_ops::pool
