// The one place where a method picks its sampler.
#pragma once

#include <type_traits>

#include "pool/samplers/align.h"
#include "pool/samplers/pool.h"
#include "pool/samplers/resize.h"

namespace torch_ops::pool {

template <class Sampler>
struct SamplerTag {
  using Type = Sampler;
};

// Calls visit(SamplerTag{}).
TORCH_OPS_EITHER_SIDE
template <class Real, class Visit>
TORCH_OPS_INLINE void with_sampler(Method method, Visit visit) {
  switch (method) {
    case Method::kAverage:
      return visit(SamplerTag<AverageSampler<Real>>{});
    case Method::kSampleMax:
      return visit(SamplerTag<CornerSampler<Real, Reduction::kPairMax>>{});
    case Method::kCornerMax:
      return visit(SamplerTag<CornerSampler<Real, Reduction::kWeightedMax>>{});
    case Method::kPixelMax:
      return visit(SamplerTag<PixelSampler<Real>>{});
    case Method::kBilinear:
      return visit(SamplerTag<BilinearSampler<Real>>{});
    case Method::kResize:
      return visit(SamplerTag<ResizeSampler<Real>>{});
  }
  impossible();
}

inline SamplerTraits traits_of(Sampling sampling) {
  SamplerTraits traits;
  with_sampler<float>(sampling.method,
                      [&](auto tag) { traits = decltype(tag)::Type::traits(sampling); });
  return traits;
}

// Calls visit(std::integral_constant<Reduction>{}). Kernels are compiled for each element type T
// and reduction, and not for each sampler.
template <class T, class Visit>
void with_reduction(Method method, Visit visit) {
  with_sampler<float>(method, [&](auto tag) {
    constexpr Reduction kReduction = decltype(tag)::Type::kReduction;
    if constexpr (kReduction == Reduction::kMax && sizeof(T) == 1) {
      impossible();  // roi_pool takes no masks
    } else {
      visit(std::integral_constant<Reduction, kReduction>{});
    }
  });
}

}  // namespace torch_ops::pool
