// A thread holds one column's box, and the rows pass by it through shared memory.
#include "cuda/launch.cuh"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {
namespace {

using namespace cuda;

#include "boxes/overlap.h"

constexpr int kThreads = 256, kIouRows = 32;

template <class Shape>
__global__ void __launch_bounds__(kThreads, 4)
    iou_kernel(const __grid_constant__ Launch<IouParams> params) {
  __shared__ Shape rows[kIouRows];
  const int64_t width = params.second.count, across = ceil_div<int64_t>(width, kThreads);
  const int64_t first = params.block() / across * kIouRows,
                column = params.block() % across * kThreads + threadIdx.x;
  const int count = static_cast<int>(smaller<int64_t>(params.first.count - first, kIouRows)),
            thread = threadIdx.x;
  if (thread < count) rows[thread] = Shape::read(params.first, first + thread);
  __syncthreads();
  if (column >= width) return;
  const Shape own = Shape::read(params.second, column);
  for (int i = 0; i < count; ++i) {
    params.write((first + i) * width + column,
                 iou(intersection(rows[i], own), measure(rows[i]), measure(own)));
  }
}

// IoUs above 0 order as their bits do, which lets atomicMax find each ground truth's peak.
template <class Real>
using PeakBits = std::conditional_t<sizeof(Real) == 8, unsigned long long, unsigned>;

template <class Real>
struct Matching : MatchParams {
  PeakBits<Real>* peaks;  // null unless low-quality matches are allowed
};

template <class Real>
struct ClearPeaks {
  PeakBits<Real>* peaks;
  __device__ void operator()(int64_t i) const { peaks[i] = 0; }
};

// With kFindPeaks it only raises the peaks. Otherwise it writes the matches.
template <class Shape, bool kFindPeaks, class Real = typename Shape::Value>
__global__ void __launch_bounds__(kThreads, 4)
    match_kernel(const __grid_constant__ Launch<Matching<Real>> launch) {
  __shared__ Shape truths[kThreads];
  __shared__ PeakBits<Real> peaks[kThreads];
  const MatchParams& params = launch;
  const int thread = threadIdx.x;
  const int64_t anchor = launch.block() * kThreads + thread;
  const Shape own = Shape::read(params.second, smaller(anchor, params.second.count - 1));
  Real best = 0;
  int64_t best_index = 0;
  bool ties_a_peak = false;
  for (int64_t first = 0; first < params.first.count; first += kThreads) {
    const int count = static_cast<int>(smaller<int64_t>(params.first.count - first, kThreads));
    if (thread < count) {
      truths[thread] = Shape::read(params.first, first + thread);
      peaks[thread] = !kFindPeaks && launch.peaks ? launch.peaks[first + thread] : 0;
    }
    __syncthreads();
    for (int i = 0; i < count; ++i) {
      const Real shared = intersection(truths[i], own);
      const Real overlap = shared > 0 ? iou(shared, measure(truths[i]), measure(own)) : 0;
      if (!(overlap > 0)) continue;
      if constexpr (kFindPeaks) {
        atomicMax(&peaks[i], bit_cast<PeakBits<Real>>(overlap));
      } else {
        ties_a_peak |= bit_cast<PeakBits<Real>>(overlap) == peaks[i];
      }
      if (overlap > best) {
        best = overlap;
        best_index = first + i;
      }
    }
    __syncthreads();
    if (kFindPeaks && thread < count && peaks[thread] > 0)
      atomicMax(&launch.peaks[first + thread], peaks[thread]);
  }
  if (!kFindPeaks && anchor < params.second.count)
    params.output[anchor] = ties_a_peak ? best_index : params.verdict(best, best_index);
}

}  // namespace

void run(const CudaContext& context, const IouParams& params) {
  const int64_t blocks = ceil_div<int64_t>(params.first.count, kIouRows) *
                         ceil_div<int64_t>(params.second.count, kThreads);
  with_shape(params.is_double(), [&](auto shape) {
    launch(context, iou_kernel<decltype(shape)>, {blocks, kThreads}, params);
  });
}

void run(const CudaContext& context, const MatchParams& params) {
  with_shape(params.is_double(), [&](auto shape) {
    using Shape = decltype(shape);
    using Real = typename Shape::Value;
    const int64_t blocks = ceil_div<int64_t>(params.second.count, kThreads);
    Matching<Real> matching{params, nullptr};
    if (params.allow_low_quality && params.first.count > 0) {
      matching.peaks = context.scratch<PeakBits<Real>>(params.first.count);
      for_each_index(context, params.first.count, ClearPeaks<Real>{matching.peaks});
      launch(context, match_kernel<Shape, true>, {blocks, kThreads}, matching);
    }
    launch(context, match_kernel<Shape, false>, {blocks, kThreads}, matching);
  });
}

}  // namespace torch_ops::overlap
