#include "ops/proposals/source.h"
#include "select/cuda/select.cuh"

namespace torch_ops::proposals {

void run(const CudaContext& context, const Params& params) {
  with_real_type(params.is_double, [&](auto real) {
    select::select_boxes(context, Source<decltype(real)>{params}, params.selection);
  });
}

}  // namespace torch_ops::proposals
