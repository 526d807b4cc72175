// The search of search.h, a block per map. A thread bounds a cell, and its warp scans those that
// are promising.
#include "cuda/bits.cuh"
#include "ops/images/keypoints/search.h"
#include "pool/resample/pixel.cuh"

namespace torch_ops::keypoints {
namespace {

using namespace cuda;
using namespace resample::gpu;

#include "ops/images/keypoints/bound.h"

constexpr int kMaxThreads = 256, kMaxWarps = kMaxThreads / kWarp;
constexpr unsigned kWholeWarp = 0xffffffff;

// These two give every thread the result.
template <class Real>
__device__ Peak<Real> best_of_warp(Peak<Real> peak) {
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int other = threadIdx.x % kWarp ^ distance;
    peak.offer({__shfl_sync(kWholeWarp, peak.value, other), __shfl_sync(kWholeWarp, peak.y, other),
                __shfl_sync(kWholeWarp, peak.x, other)});
  }
  return peak;
}

template <class Real>
__device__ Peak<Real> best_of_block(Peak<Real> of_warp, Peak<Real>* shared) {
  if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = of_warp;
  __syncthreads();
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) of_warp.offer(shared[warp]);
  return of_warp;
}

// Steps through a grid, row by row, a place per thread at a time and without dividing.
struct Walk {
  int y, x, width, down, across;

  __device__ Walk(int first, int threads, int width)
      : y(first / width),
        x(first % width),
        width(width),
        down(threads / width),
        across(threads % width) {}

  __device__ void step() {
    x += across;
    y += down + (x >= width);
    if (x >= width) x -= width;
  }
};

template <class T, class Offset>
struct Heatmap {
  using Real = RealFor<T>;
  const T* nodes;
  Offset row_bytes, column_bytes;
  Frame<Real> frame;

  __device__ Real at(int y, int x) const {
    return read(nodes, frame.y.node(y) * row_bytes + frame.x.node(x) * column_bytes);
  }

  __device__ Real bound(int y, int x) const {
    return node_bound([&](int dy, int dx) { return at(y + dy, x + dx); });
  }

  // Past the ends, a node's bound is no more than that of the node at the end.
  __device__ Real cell_bound(int y, int x) const {
    return larger(larger(bound(y, x), bound(y, x + 1)),
                  larger(bound(y + 1, x), bound(y + 1, x + 1)));
  }

  __device__ Real enlarged(int y, int x) const {
    const auto down = frame.y.axis.cubic(y), across = frame.x.axis.cubic(x);
    const auto along_x = CubicWeights<Real>::at(across.fraction);
    const auto line = [&](int dy) {
      const int row = down.cell + dy, column = across.cell;
      return along_x.apply(at(row, column - 1), at(row, column), at(row, column + 1),
                           at(row, column + 2));
    };
    return CubicWeights<Real>::at(down.fraction).apply(line(-1), line(0), line(1), line(2));
  }

  // By a whole warp.
  __device__ Peak<Real> peak(Range<int> rows, Range<int> columns) const {
    return peak_within(rows, columns, [&](Lattice ys, Lattice xs) {
      auto best = Peak<Real>::none();
      for (Walk place(threadIdx.x % kWarp, kWarp, xs.count); place.y < ys.count; place.step()) {
        const int y = ys[place.y], x = xs[place.x];
        best.offer({enlarged(y, x), y, x});
      }
      return best_of_warp(best);
    });
  }
};

template <class T, class Offset>
__global__ void __launch_bounds__(kMaxThreads, 2)
    search_kernel(const __grid_constant__ Launch<Params> params) {
  using Real = RealFor<T>;
  __shared__ Peak<Real> top_nodes[kMaxWarps], first, peaks[kMaxWarps];
  const int64_t index = params.block(), box = index / params.keypoints;
  const Heatmap<T, Offset> map{computed(params.template row<T>(box, index % params.keypoints, 0)),
                               static_cast<Offset>(params.maps.row_stride * sizeof(T)),
                               static_cast<Offset>(params.maps.column_stride * sizeof(T)),
                               Frame<Real>::of(params, box)};
  const Frame<Real>& frame = map.frame;
  if (!frame.is_finite) {
    if (threadIdx.x == 0) frame.write(params, index, {});
    return;
  }
  const int height = params.maps.height, width = params.maps.width;

  auto top = Peak<Real>::none();
  for (Walk node(threadIdx.x, blockDim.x, width); node.y < height; node.step())
    top.offer({map.bound(node.y, node.x), node.y, node.x});
  top = best_of_block(best_of_warp(top), top_nodes);
  if (threadIdx.x < kWarp) {
    const Peak<Real> near_top = map.peak(frame.y.around(top.y), frame.x.around(top.x));
    if (threadIdx.x == 0) first = near_top;
  }
  __syncthreads();
  auto state = Search<Real>::from(first, frame);

  // Cells start at -1.
  for (Walk cell(threadIdx.x, blockDim.x, width + 1); __ballot_sync(kWholeWarp, cell.y <= height);
       cell.step()) {
    const Real bound = map.cell_bound(cell.y - 1, cell.x - 1);
    const bool is_candidate = cell.y <= height && state.is_promising(bound, 0);
    for (unsigned left = __ballot_sync(kWholeWarp, is_candidate); left; left &= left - 1) {
      const int lane = lowest_bit(left);
      const int y = __shfl_sync(kWholeWarp, cell.y, lane),
                x = __shfl_sync(kWholeWarp, cell.x, lane);
      const Real its_bound = __shfl_sync(kWholeWarp, bound, lane);
      const Range<int> rows{frame.y.start_of(y - 1), frame.y.start_of(y)},
          columns{frame.x.start_of(x - 1), frame.x.start_of(x)};
      if (rows.size() > 0 && columns.size() > 0 && state.is_promising(its_bound, rows.begin))
        state.best.offer(map.peak(rows, columns));
    }
  }
  const Peak<Real> best = best_of_block(state.best, peaks);
  if (threadIdx.x == 0) frame.write(params, index, best);
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  const int64_t nodes = int64_t{params.maps.height} * params.maps.width;
  const int threads = kWarp * static_cast<int>(clamped<int64_t>(nodes / (2 * kWarp), 1, kMaxWarps));
  const double span = row_span(params.maps) + (params.maps.height - 1.0) * params.maps.row_stride;
  with_float_type(params.maps.dtype, [&](auto element) {
    with_offset_type(span * sizeof element, [&](auto offset) {
      launch(context, search_kernel<decltype(element), decltype(offset)>,
             {params.boxes.count * params.keypoints, threads}, params);
    });
  });
}

}  // namespace torch_ops::keypoints
