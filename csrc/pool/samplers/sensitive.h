// The samplers of position-sensitive pooling. Host and device.
#pragma once

#include "pool/samplers.h"

namespace torch_ops::pool {

// It always averages: over RoIAlign's samples, or over whole pixels where RoIPool takes a maximum.
template <class Real, class Visit>
void with_sensitive_sampler(Method method, Visit visit) {
  if (method == Method::kAverage) return visit(SamplerTag<AverageSampler<Real>>{});
  if (method == Method::kPixelMax) return visit(SamplerTag<PixelSampler<Real, Reduction::kSum>>{});
  impossible();
}

}  // namespace torch_ops::pool
