// Greedy suppression on CUDA. It never waits for the host, and its memory is linear in the boxes.
//
// Candidates go through in chunks. One kernel compares each candidate with the earlier ones of its
// chunk, a bit each, and with the boxes kept so far. The next settles the chunk from those bits.
#pragma once

#include "cuda/bits.cuh"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "select/rule.h"

namespace torch_ops::select::gpu {

using namespace cuda;

#include "boxes/overlap.h"

inline constexpr int kChunk = 4096;
inline constexpr int kCompareThreads = 128, kRivals = 2 * kWarp;
inline constexpr int kKeptSlices = kWarp;  // blocks that share a comparison with the kept boxes
inline constexpr int kSettleThreads = 1024, kSettleWords = kSettleThreads / kWarp;

template <class Shape>
struct alignas(16) Candidate {
  Shape box;
  int64_t group;
  int32_t index;  // where it came from, or below 0 if it takes no part
};

template <class Real>
struct alignas(16) Candidate<Rotated<Real>> {
  Rotated<Real> box;
  int64_t group;
  int32_t index;
  Real area;  // so that ruling a pair out takes no float64
};

// Independent problems of `length` candidates each, from best to worst.
template <class Shape>
struct Problems {
  const Candidate<Shape>* candidates;
  int64_t count, length;
  Rule<typename Shape::Value> rule;  // max_kept is at most `length`
  int32_t* kept;                     // [count, max_kept] positions
  int32_t* kept_counts;
};

// A word has a bit for each of 32 consecutive candidates.
template <class Shape>
struct Chunk : Problems<Shape> {
  int64_t first;
  int size, words, slices;
  uint32_t* threats;  // [problem][word][candidate]: the earlier candidates that would suppress it
  uint32_t* lost;     // [problem][word][slice]: those that take no part, or are suppressed already

  __device__ int kept_before(int64_t problem) const {
    return first > 0 ? this->kept_counts[problem] : 0;
  }
  __device__ uint32_t* threats_of(int64_t problem, int word, int position) const {
    return threats + problem * words * size + (word * size + position);
  }
  __device__ uint32_t* lost_of(int64_t problem, int word) const {
    return lost + (problem * words + word) * slices;
  }
};

// It takes a callback, since a returned bool costs five more instructions for each pair.
template <class Shape, class Real, class Then>
__device__ void if_in_conflict(const Candidate<Shape>& own, Real own_measure,
                               const Candidate<Shape> rival, const Rule<Real>& rule, Then then) {
  const Real shared = intersection(own.box, rival.box, rule.extra);
  if (shared > 0 && own.group == rival.group &&
      iou(shared, own_measure, measure(rival.box, rule.extra)) > rule.threshold)
    then();
}

// Bit i tells whether `own` and rivals[i] exclude each other.
template <class Shape>
__device__ uint32_t conflicts(const Candidate<Shape>& own, const Candidate<Shape>* rivals,
                              const Rule<typename Shape::Value>& rule) {
  const auto own_measure = measure(own.box, rule.extra);
  uint32_t bits = 0;
  TORCH_OPS_UNROLL_BY_8
  for (int i = 0; i < kWarp; ++i) {
    if_in_conflict(own, own_measure, rivals[i], rule, [&] { bits |= 1u << i; });
  }
  return bits;
}

// Each thread goes through its own hopeful rivals, so a warp does not wait at every lane's.
template <class Real>
__device__ uint32_t conflicts(const Candidate<Rotated<Real>>& own,
                              const Candidate<Rotated<Real>>* rivals, const Rule<Real>& rule) {
  uint32_t bits = 0;
  TORCH_OPS_UNROLL_BY_8
  for (int i = 0; i < kWarp; ++i) {
    if (own.group == rivals[i].group && promise<Real>(own.box.bounds(), rivals[i].box.bounds(),
                                                      own.area, rivals[i].area, rule.threshold) > 0)
      bits |= 1u << i;
  }
  for (uint32_t hopeful = bits; hopeful; hopeful &= hopeful - 1) {
    const int i = lowest_bit(hopeful);
    if (!(static_cast<Real>(iou(own.box.frame, rivals[i].box.frame)) > rule.threshold))
      bits ^= 1u << i;
  }
  return bits;
}

// A block takes some of the chunk against kRivals earlier ones, or against a slice of the kept.
template <class Shape>
__global__ void __launch_bounds__(kCompareThreads, 4)
    compare_kernel(const __grid_constant__ Launch<Chunk<Shape>> chunk) {
  __shared__ Candidate<Shape> rivals[kRivals];
  const int thread = threadIdx.x, in_chunk = ceil_div(chunk.size, kRivals);
  const int partners = in_chunk + chunk.slices;
  const int blocks = partners * ceil_div(chunk.size, kCompareThreads);
  const int64_t problem = chunk.block() / blocks;
  const int block = static_cast<int>(chunk.block() - problem * blocks);
  const int first_position = block / partners * kCompareThreads, partner = block % partners;
  const int kept_count = chunk.kept_before(problem), position = first_position + thread;
  if (kept_count >= chunk.rule.max_kept) return;

  const Candidate<Shape>* const all = chunk.candidates + problem * chunk.length;
  const auto candidate = [&](int at) { return all[chunk.first + smaller(at, chunk.size - 1)]; };
  if (partner < in_chunk) {
    const int first = partner * kRivals;
    if (first >= first_position + kCompareThreads) return;
    const Candidate<Shape> own = candidate(position);
    if (thread < kRivals) rivals[thread] = candidate(first + thread);
    __syncthreads();
    for (int i = 0; i < kRivals && first + i <= position && position < chunk.size; i += kWarp) {
      const int earlier = position - first - i;
      const uint32_t mask = earlier < kWarp ? (1u << earlier) - 1 : ~0u;
      *chunk.threats_of(problem, (first + i) / kWarp, position) =
          conflicts(own, rivals + i, chunk.rule) & mask;
    }
    return;
  }

  const Candidate<Shape> own = candidate(position);
  const int32_t* const kept = chunk.kept + problem * chunk.rule.max_kept;
  const int slice = partner - in_chunk;
  bool lost = own.index < 0 || position >= chunk.size;
  for (int first = slice * kRivals; first < kept_count; first += chunk.slices * kRivals) {
    if (thread < kRivals) rivals[thread] = all[kept[smaller(first + thread, kept_count - 1)]];
    __syncthreads();
    for (int i = 0; i < kRivals && !lost; i += kWarp) lost = conflicts(own, rivals + i, chunk.rule);
    __syncthreads();
  }
  const uint32_t votes = __ballot_sync(~0u, lost);
  if (thread % kWarp == 0 && position < chunk.size)
    chunk.lost_of(problem, position / kWarp)[slice] = votes;
}

// A warp's winners, given which lanes nothing outside it suppresses. Each round makes at least one
// more lane's answer final, and few are needed unless the boxes form a chain.
__device__ inline uint32_t settle_warp(bool open, uint32_t threats) {
  uint32_t winners = __ballot_sync(~0u, open);
  for (uint32_t previous = 0; winners != previous;) {
    previous = winners;
    winners = __ballot_sync(~0u, open && !(threats & previous));
  }
  return winners;
}

// One block per problem, and a thread per candidate. The warps answer from each other's last
// answers until none changes.
template <class Shape>
__global__ void __launch_bounds__(kSettleThreads, 1)
    settle_kernel(const __grid_constant__ Launch<Chunk<Shape>> chunk) {
  __shared__ uint32_t winners[kChunk / kWarp];
  const int64_t problem = chunk.block();
  const int thread = threadIdx.x, lane = thread % kWarp, warp = thread / kWarp;
  const int warps = blockDim.x / kWarp;
  int kept_count = chunk.kept_before(problem);
  for (int first = 0; first < chunk.words && kept_count < chunk.rule.max_kept;
       first += kSettleWords) {
    const int position = first * kWarp + thread;
    const bool exists = position < chunk.size;
    const uint32_t* const own = chunk.threats_of(problem, 0, smaller(position, chunk.size - 1));
    const auto threats_in = [&](int word) { return load_one(own + word * chunk.size); };

    uint32_t lost = 0, beaten = 0, threats[kSettleWords];
    if (exists) {
      const uint32_t* const slices = chunk.lost_of(problem, first + warp);
      for (int slice = 0; slice < chunk.slices; ++slice) lost |= load_one(slices + slice);
    }
    TORCH_OPS_UNROLL_BY_8
    for (int word = 0; word < first; ++word) beaten |= threats_in(word) & winners[word];
    const bool open = exists && !beaten && !(lost >> lane & 1);
    TORCH_OPS_UNROLL
    for (int i = 0; i < kSettleWords; ++i)
      threats[i] = open && i < warp ? threats_in(first + i) : 0;
    const uint32_t in_warp = open ? threats_in(first + warp) : 0;

    if (thread < kSettleWords) winners[first + thread] = 0;
    __syncthreads();
    uint32_t won = 0;
    for (bool changed = true; changed;) {
      beaten = 0;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kSettleWords; ++i) beaten |= threats[i] & winners[first + i];
      const uint32_t previous = won;
      won = settle_warp(open && !beaten, in_warp);
      __syncthreads();
      if (lane == 0) winners[first + warp] = won;
      changed = __syncthreads_or(won != previous);
    }

    int rank = kept_count + __popc(won & ((1u << lane) - 1));
    for (int i = 0; i < warps; ++i) {
      const int count = __popc(winners[first + i]);
      if (i < warp) rank += count;
      kept_count += count;
    }
    if ((won >> lane & 1) && rank < chunk.rule.max_kept)
      chunk.kept[problem * chunk.rule.max_kept + rank] =
          static_cast<int32_t>(chunk.first + position);
  }
  __syncthreads();  // all have read the count
  if (thread == 0)
    chunk.kept_counts[problem] =
        static_cast<int32_t>(smaller<int64_t>(kept_count, chunk.rule.max_kept));
}

// Fills in `kept` and `kept_counts`.
template <class Shape>
static Problems<Shape> suppress(const CudaContext& context, Problems<Shape> problems) {
  problems.kept = context.scratch<int32_t>(problems.count * problems.rule.max_kept);
  problems.kept_counts = context.scratch<int32_t>(problems.count);
  const int64_t most = smaller<int64_t>(problems.length, kChunk);
  const int64_t words = problems.count * ceil_div<int64_t>(most, kWarp);
  Chunk<Shape> chunk{problems,
                     0,
                     0,
                     0,
                     0,
                     context.scratch<uint32_t>(words * most),
                     context.scratch<uint32_t>(words * kKeptSlices)};
  for (; chunk.first < problems.length; chunk.first += kChunk) {
    chunk.size = static_cast<int>(smaller<int64_t>(problems.length - chunk.first, kChunk));
    chunk.words = ceil_div(chunk.size, kWarp);
    chunk.slices = static_cast<int>(
        clamped<int64_t>(smaller(chunk.first, problems.rule.max_kept) / kRivals, 1, kKeptSlices));
    const int blocks =
        ceil_div(chunk.size, kCompareThreads) * (ceil_div(chunk.size, kRivals) + chunk.slices);
    launch(context, compare_kernel<Shape>, {problems.count * blocks, kCompareThreads}, chunk);
    launch(context, settle_kernel<Shape>,
           {problems.count, smaller(chunk.words * kWarp, kSettleThreads)}, chunk);
  }
  return problems;
}

}  // namespace torch_ops::select::gpu
