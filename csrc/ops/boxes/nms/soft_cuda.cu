// Each pick depends on the last, so one block makes them all. In a round, every thread lowers its
// own boxes' scores and finds the best of them.
#include "cuda/bits.cuh"
#include "ops/boxes/nms/params.h"
#include "select/rank_key.h"

namespace torch_ops::nms {
namespace {

using namespace cuda;

#include "boxes/overlap.h"
#include "ops/boxes/nms/decay.h"

constexpr int kThreads = 512;

// A thread fetches all of it at once, in wide loads.
template <class Shape>
struct alignas(16) Entry {
  Shape box;
  int64_t group;
  typename Shape::Value score;  // NaN once picked
};

template <class Shape, class Real = typename Shape::Value>
struct Work {
  SoftParams params;
  Decay<Real> decay;
  Entry<Shape>* entries;
  Pick<Real>* picks;
  int32_t* pick_count;
};

template <class Shape>
struct ReadBoxes : Work<Shape> {
  __device__ void operator()(int64_t i) const {
    const SoftParams& params = this->params;
    this->entries[i] = {read_box<Shape>(params.boxes, i), params.group_of(i),
                        params.scores.at<typename Shape::Value>(i)};
  }
};

// No score may be NaN.
template <class Real>
__device__ Pick<Real> best_in_warp(Pick<Real> own) {
  const auto key = select::rank_key(own.score);
  const int index = least_in_warp(key == least_in_warp(key) ? own.index : INT32_MAX);
  return {__shfl_sync(~0u, own.score, lowest_bit(__ballot_sync(~0u, own.index == index))), index};
}

template <class Shape, class Real = typename Shape::Value>
__global__ void __launch_bounds__(kThreads, 1)
    pick_kernel(const __grid_constant__ Launch<Work<Shape>> work) {
  using Bits = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;
  // Rounds take turns with the two rows, so one barrier is enough for each.
  __shared__ Pick<Real> bests[2][kThreads / kWarp];
  const int thread = threadIdx.x, threads = blockDim.x;
  const auto count = static_cast<int>(work.params.boxes.count);
  Pick<Real> last{0, 0};
  int picked = 0;
  for (; picked < work.params.max_kept; ++picked) {
    // Not its score, which another thread is changing.
    const Shape winner = work.entries[last.index].box;
    const int64_t group = work.entries[last.index].group;
    Pick<Real> best{-INFINITY, count};
    for (int i = thread; i < count; i += threads) {
      const Entry<Shape> own = work.entries[i];
      Real score = own.score;
      if (picked > 0 && i == last.index) {
        work.entries[i].score = score = NAN;
      } else if (picked > 0 && score >= work.decay.min_score && own.group == group) {
        const Real overlap = pair_iou(winner, own.box, work.decay.floor);
        if (overlap > 0) work.entries[i].score = score = decayed<Bits>(score, overlap, work.decay);
      }
      if (const Pick<Real> pick{score, i}; pick.beats(best)) best = pick;
    }
    best = best_in_warp(best);
    if (thread % kWarp == 0) bests[picked % 2][thread / kWarp] = best;
    __syncthreads();
    last = best_in_warp(bests[picked % 2][smaller(thread % kWarp, threads / kWarp - 1)]);
    // As in mmcv, the very best is picked whatever its score.
    if (picked > 0 && !(last.index < count && last.score >= work.decay.min_score)) break;
    if (last.index == count) last = {NAN, 0};
    if (thread == 0) work.picks[picked] = last;
  }
  if (thread == 0) *work.pick_count = picked;
}

template <class Real>
struct WritePicks {
  const Pick<Real>* picks;
  SoftResult result;
  __device__ void operator()(int64_t rank) const { result.write(rank, picks[rank]); }
};

}  // namespace

void run(const CudaContext& context, const SoftParams& params, const MakeSoftResult& make_result) {
  const int64_t count = params.boxes.count;
  with_shape(params.boxes.format, params.is_double(), [&](auto shape) {
    using Shape = decltype(shape);
    using Real = typename Shape::Value;
    const Work<Shape> work{params, Decay<Real>(params), context.scratch<Entry<Shape>>(count),
                           context.scratch<Pick<Real>>(params.max_kept),
                           context.scratch<int32_t>(1)};
    for_each_index(context, count, ReadBoxes<Shape>{work});
    const auto threads =
        static_cast<int>(smaller<int64_t>(round_up<int64_t>(count, kWarp), kThreads));
    launch(context, pick_kernel<Shape>, {1, threads}, work);
    const int64_t length = wait_for(context, work.pick_count);
    for_each_index(context, length, WritePicks<Real>{work.picks, make_result(length)});
  });
}

}  // namespace torch_ops::nms
