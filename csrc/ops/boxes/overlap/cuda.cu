// A thread holds one column's box, and the rows pass by it through shared memory.
#include "core/divisor.h"
#include "cuda/bits.cuh"
#include "cuda/launch.cuh"
#include "ops/boxes/overlap/params.h"

namespace torch_ops::overlap {
namespace {

using namespace cuda;

#include "boxes/overlap.h"
#include "ops/boxes/overlap/penalties.h"

constexpr int kThreads = 256, kIouRows = kWarp;

// A pair in float64, as a rotated one is, takes twice the registers.
template <class Shape>
constexpr int kResidentBlocks = kIsRotated<Shape> || sizeof(typename Shape::Value) == 8 ? 2 : 4;

struct Tiled : IouParams {
  Divisor<int64_t> across, bands;
};

template <class Shape, Metric kMetric, class Real = typename Shape::Value>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Shape>)
    iou_kernel(const __grid_constant__ Launch<Tiled> params) {
  __shared__ Shape rows[kIouRows];
  [[maybe_unused]] __shared__ Real angles[kIouRows], areas[kIouRows];
  const int64_t height = params.first.count, width = params.second.count;
  int64_t matrix = params.block();
  const int64_t column = params.across.take(matrix) * blockDim.x + threadIdx.x;
  const int64_t first = params.bands.take(matrix) * kIouRows;
  const Pairs pairs = params.pairs_of(matrix);
  const int count = static_cast<int>(smaller<int64_t>(height - first, kIouRows)),
            thread = threadIdx.x;
  if (thread < count) {
    rows[thread] = read_box<Shape>(pairs.first, first + thread);
    if constexpr (kMetric == Metric::kComplete) angles[thread] = aspect_angle(rows[thread]);
    if constexpr (kIsRotated<Shape>) areas[thread] = measure(rows[thread]);
  }
  __syncthreads();
  if (column >= width) return;
  const Shape own = read_box<Shape>(pairs.second, column);
  const int value_bytes = sizeof(Real) == 8 && params.gives_double() ? 8 : 4;
  const int64_t row_bytes = width * value_bytes;
  char* const top = static_cast<char*>(params.output) + (matrix * height + first) * row_bytes +
                    column * value_bytes;
  const auto write = [&](char* target, Real value) {
    write_real(target, value_bytes == 8, 0, value);
  };
  char* target = top;
  if constexpr (kIsRotated<Shape>) {
    // Each thread goes through its own hopeful rows, so a warp does not wait at every lane's.
    uint32_t hopeful = 0;
    const Real area = measure(own);
    for (int i = 0; i < count; ++i, target += row_bytes) {
      if (promise<Real>(rows[i].bounds(), own.bounds(), areas[i], area, Real{0}) > 0) {
        hopeful |= 1u << i;
      } else {
        write(target, 0);
      }
    }
    for (; hopeful; hopeful &= hopeful - 1) {
      const int i = lowest_bit(hopeful);
      write(top + i * row_bytes, static_cast<Real>(iou(rows[i].frame, own.frame)));
    }
  } else {
    [[maybe_unused]] Real angle = 0;
    if constexpr (kMetric == Metric::kComplete) angle = aspect_angle(own);
    TORCH_OPS_UNROLL_BY_8
    for (int i = 0; i < count; ++i, target += row_bytes) {
      Real value = iou(intersection(rows[i], own), measure(rows[i]), measure(own));
      if constexpr (kMetric != Metric::kIou) {
        const Real gap = kMetric == Metric::kComplete ? angles[i] - angle : 0;
        value = penalised<kMetric, Real>(value, rows[i], own, gap);
      }
      write(target, value);
    }
  }
}

// IoUs above 0 order as their bits do, which lets atomicMax find each ground truth's peak.
template <class Real>
using PeakBits = std::conditional_t<sizeof(Real) == 8, unsigned long long, unsigned>;

template <class Real>
struct Matching : MatchParams {
  PeakBits<Real>* peaks;  // null unless low-quality matches are allowed
};

// A detector's anchors then fit an H100 in one wave, or little more.
template <class Shape, bool kFindPeaks>
constexpr int kResidentMatchers =
    std::is_same_v<Shape, Upright<float>> ? blocks_that_fit(kThreads, kFindPeaks ? 8 : 6)
                                          : kResidentBlocks<Shape>;

// With kFindPeaks it only raises the peaks. Otherwise it writes the matches.
template <class Shape, bool kFindPeaks, class Real = typename Shape::Value>
__global__ void __launch_bounds__(kThreads, (kResidentMatchers<Shape, kFindPeaks>))
    match_kernel(const __grid_constant__ Launch<Matching<Real>> launch) {
  __shared__ Shape truths[kThreads];
  __shared__ PeakBits<Real> peaks[kThreads];
  [[maybe_unused]] __shared__ Real areas[kThreads];
  const MatchParams& params = launch;
  const int thread = threadIdx.x;
  const int64_t anchor = launch.block() * kThreads + thread;
  const Shape own = read_box<Shape>(params.second, smaller(anchor, params.second.count - 1));
  [[maybe_unused]] const Real area = measure(own);
  Real best = 0;
  int64_t best_index = 0;
  bool ties_a_peak = false;
  for (int64_t first = 0; first < params.first.count; first += kThreads) {
    const int count = static_cast<int>(smaller<int64_t>(params.first.count - first, kThreads));
    if (thread < count) {
      truths[thread] = read_box<Shape>(params.first, first + thread);
      if constexpr (kIsRotated<Shape>) areas[thread] = measure(truths[thread]);
      peaks[thread] = !kFindPeaks && launch.peaks ? launch.peaks[first + thread] : 0;
    }
    __syncthreads();
    for (int i = 0; i < count; ++i) {
      Real overlap = 0;
      if constexpr (!kIsRotated<Shape>) {
        overlap = pair_iou(truths[i], own, Real{0});
      } else if (promise<Real>(truths[i].bounds(), own.bounds(), areas[i], area, Real{0}) > 0) {
        overlap = static_cast<Real>(iou(truths[i].frame, own.frame));
      }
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
  const int64_t width = params.second.count;
  const auto threads =
      static_cast<int>(smaller<int64_t>(round_up<int64_t>(width, kWarp), kThreads));
  const Tiled tiled{params, Divisor<int64_t>(ceil_div<int64_t>(width, threads)),
                    Divisor<int64_t>(ceil_div<int64_t>(params.first.count, kIouRows))};
  const int64_t blocks = params.matrices * tiled.bands.value() * tiled.across.value();
  params.with_shape_and_metric([&](auto shape, auto metric) {
    launch(context, iou_kernel<decltype(shape), decltype(metric)::value>, {blocks, threads}, tiled);
  });
}

void run(const CudaContext& context, const MatchParams& params) {
  with_shape(params.first.format, params.is_double(), [&](auto shape) {
    using Shape = decltype(shape);
    using Real = typename Shape::Value;
    const int64_t blocks = ceil_div<int64_t>(params.second.count, kThreads);
    Matching<Real> matching{params, nullptr};
    if (params.allow_low_quality && params.first.count > 0) {
      matching.peaks = context.scratch<PeakBits<Real>>(params.first.count);
      fill_bytes(context, matching.peaks, 0, params.first.count * sizeof(PeakBits<Real>));
      launch(context, match_kernel<Shape, true>, {blocks, kThreads}, matching);
    }
    launch(context, match_kernel<Shape, false>, {blocks, kThreads}, matching);
  });
}

}  // namespace torch_ops::overlap
