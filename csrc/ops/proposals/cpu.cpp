#include "ops/proposals/source.h"
#include "select/cpu/select.h"

namespace torch_ops::proposals {

void run(const CpuContext& context, const Params& params) {
  with_real_type(params.is_double, [&](auto real) {
    select::select_boxes(context, Source<decltype(real)>{params}, params.selection);
  });
}

}  // namespace torch_ops::proposals
