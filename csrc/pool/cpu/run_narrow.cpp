#include "pool/cpu/run.h"

namespace torch_ops::pool {

void run_on_narrow_type(const CpuContext& context, const Params& params,
                        const std::vector<BoxRows>& boxes) {
  with_pixel_type(params.dtype, [&](auto pixel) {
    if constexpr (sizeof pixel < sizeof(float))
      return run_on<decltype(pixel)>(context, params, boxes);
    impossible();
  });
}

}  // namespace torch_ops::pool
