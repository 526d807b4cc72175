// resized_crops takes the parameters of region pooling.
#pragma once

#include "pool/params.h"

namespace torch_ops::crops {

void crop(const CpuContext& context, const pool::Params& params,
          const std::vector<pool::BoxRows>& boxes);

inline void crop(const CudaContext& context, const pool::Params& params,
                 const std::vector<pool::BoxRows>& boxes) {
  pool::run(context, params, boxes);
}

}  // namespace torch_ops::crops
