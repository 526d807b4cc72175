// Greedy suppression in one launch, for a small limit on the kept boxes.
//
// A detector's list has room for every candidate that could pass, and is mostly unused. Chunks
// would each take two launches, since the host cannot know where it ends. Here a block goes down
// the list, with the kept boxes in shared memory, until it has enough or none is left.
#pragma once

#include "select/cuda/suppress.cuh"

namespace torch_ops::select::gpu {

inline constexpr int kFewKept = 512;

// The index of a candidate after which no other takes part.
inline constexpr int32_t kPastTheEnd = -2;

// A thread takes a candidate. The warps settle in turn, and later ones meet each one's winners.
template <class Shape>
__global__ void __launch_bounds__(kSettleThreads, 1)
    few_kept_kernel(const __grid_constant__ Launch<Problems<Shape>> problems) {
  __shared__ Candidate<Shape> kept[kFewKept];
  __shared__ int counts_after[kSettleWords];
  const int64_t problem = problems.block();
  const Candidate<Shape>* const all = problems.candidates + problem * problems.length;
  const int thread = threadIdx.x, lane = thread % kWarp, warp = thread / kWarp;
  const int threads = blockDim.x, length = static_cast<int>(problems.length);
  const auto limit = static_cast<int>(problems.rule.max_kept);
  int count = 0;
  for (int first = 0; first < length && count < limit && all[first].index != kPastTheEnd;
       first += threads) {
    const int position = first + thread;
    const Candidate<Shape> own = all[smaller(position, length - 1)];
    const auto own_measure = measure(own.box, problems.rule.extra);
    const auto survives = [&](int from, int to) {
      bool lost = false;
      for (int i = from; i < to; ++i)
        if_in_conflict(own, own_measure, kept[i], problems.rule, [&] { lost = true; });
      return !lost;
    };
    bool open = position < length && own.index >= 0 && survives(0, count);
    uint32_t in_warp = 0;
    for (uint32_t rivals = __ballot_sync(~0u, open); rivals; rivals &= rivals - 1) {
      const int i = lowest_bit(rivals);
      if_in_conflict(own, own_measure, all[position - lane + i], problems.rule,
                     [&] { in_warp |= uint32_t{i < lane} << i; });
    }

    for (int turn = 0; turn < threads / kWarp && count < limit; ++turn) {
      if (turn == warp) {
        const uint32_t won = settle_warp(open, in_warp);
        const int rank = count + __popc(won & ((1u << lane) - 1));
        if ((won >> lane & 1) && rank < limit) {
          kept[rank] = own;
          problems.kept[problem * limit + rank] = position;
        }
        if (lane == 0) counts_after[turn] = smaller(count + __popc(won), limit);
      }
      __syncthreads();
      const int before = count;
      count = counts_after[turn];
      open = open && turn < warp && count < limit && survives(before, count);
    }
  }
  if (thread == 0) problems.kept_counts[problem] = count;
}

// As suppress, if rule.max_kept is at most kFewKept.
template <class Shape>
static Problems<Shape> suppress_to_few(const CudaContext& context, Problems<Shape> problems) {
  problems.kept = context.scratch<int32_t>(problems.count * problems.rule.max_kept);
  problems.kept_counts = context.scratch<int32_t>(problems.count);
  const int64_t threads =
      smaller<int64_t>(round_up<int64_t>(problems.length, kWarp), kSettleThreads);
  launch(context, few_kept_kernel<Shape>, {problems.count, static_cast<int>(threads)}, problems);
  return problems;
}

}  // namespace torch_ops::select::gpu
