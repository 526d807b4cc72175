// All that depends on the map's type or on the reduction. Reaching it through pointers keeps the
// traversals from being compiled for each. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class Real>
struct Kernels {
  int64_t element_bytes;
  bool takes_pairs;
  decltype(&pool_directly<Reduction::kSum, Real>) directly;
  decltype(&pool_bins<Reduction::kSum, Real>) bins, staged_bins;
  decltype(&reduce_taps<Reduction::kSum, Real, false, Real>) along_y, scalars_along_y, along_x;
  decltype(&pool_across<Reduction::kSum, Real>) across = nullptr;
};

template <Reduction kReduction, class T, class Real = RealFor<T>>
Kernels<Real> kernels_for() {
  constexpr bool kPairs = kReduction == Reduction::kPairMax;
  // kPairMax is not separable as a whole, but each row of samples is: it makes a pass per row.
  constexpr Reduction kAlongY = kPairs ? Reduction::kSum : kReduction;
  Kernels<Real> kernels{sizeof(T),
                        kPairs,
                        pool_directly<kReduction, T>,
                        pool_bins<kReduction, T>,
                        pool_bins<kReduction, Real>,
                        reduce_taps<kAlongY, Vec<Real>, false, T>,
                        reduce_taps<kAlongY, Real, false, T>,
                        reduce_taps<kReduction, Vec<Real>, true, Real>};
  if constexpr (kReduction == Reduction::kSum || kReduction == Reduction::kMax)
    kernels.across = pool_across<kReduction, T>;
  return kernels;
}

template <class Real>
Kernels<Real> kernels_for(const Params& params) {
  Kernels<Real> (*make)() = nullptr;
  with_pixel_type_of<Real>(params.dtype, [&](auto pixel) {
    using T = decltype(pixel);
    with_reduction<T>(params.sampling.method,
                      [&](auto reduction) { make = kernels_for<decltype(reduction)::value, T>; });
  });
  return make();
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
