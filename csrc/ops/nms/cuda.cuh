// Greedy suppression on CUDA, for nms, batched_nms and generate_proposals. It never waits for the
// host, and its memory is linear in the boxes.
//
// Candidates go through in chunks. One kernel compares a chunk with itself, as bit tiles, and with
// the boxes kept so far; the next settles it, 64 candidates at a step.
#pragma once

#include "cuda/launch.cuh"
#include "ops/nms/params.h"

namespace torch_ops::nms::gpu {

using namespace cuda;

#include "core/iou.h"

using Bits = unsigned long long;
inline constexpr int kTile = 64, kChunkTiles = 64, kChunk = kTile * kChunkTiles;
inline constexpr int kKeptSlices = 32;  // blocks that share the comparison of a tile with the kept
inline constexpr int kSettleThreads = 256;

template <class Real>
struct Candidate {
  Box<Real> box;
  int64_t group;
  bool dropped;
};

// Independent problems of `length` candidates each, from best to worst.
template <class Real>
struct Problems {
  const Candidate<Real>* candidates;
  int64_t count, length;
  Rule<Real> rule;  // max_kept is at most `length`
  int32_t* kept;    // [count, max_kept] positions
  int32_t* kept_counts;
};

template <class Real>
struct Chunk : Problems<Real> {
  int64_t first;
  int size, tiles, slices;
  Bits* overlaps;   // [problem][candidate][tile]: the later candidates that it would suppress
  unsigned* taken;  // [problem][slice][candidate / 32]: those dropped, or suppressed already

  __device__ int kept_before(int64_t problem) const {
    return first > 0 ? this->kept_counts[problem] : 0;
  }
};

// Bit i tells whether `own` and others[i] exclude each other.
template <class Real>
__device__ Bits conflicts(const Candidate<Real>& own, const Candidate<Real>* others, int count,
                          const Rule<Real>& rule) {
  const Real own_area = area(own.box, rule.extra);
  Bits bits = 0;
  for (int i = 0; i < count; ++i) {
    const Real shared = intersection(own.box, others[i].box, rule.extra);
    if (shared > 0 && own.group == others[i].group &&
        iou(shared, own_area, area(others[i].box, rule.extra)) > rule.threshold) {
      bits |= Bits{1} << i;
    }
  }
  return bits;
}

// A block takes one tile of the chunk against another tile, or against a slice of the kept boxes.
template <class Real>
__global__ void __launch_bounds__(kTile, 8)
    compare_kernel(const __grid_constant__ Launch<Chunk<Real>> chunk) {
  __shared__ Candidate<Real> others[kTile];
  const int partners = chunk.tiles + chunk.slices, thread = threadIdx.x;
  const int64_t problem = chunk.block() / (partners * chunk.tiles);
  const int pair = static_cast<int>(chunk.block() - problem * partners * chunk.tiles);
  const int tile = pair / partners, partner = pair % partners,
            kept_count = chunk.kept_before(problem);
  if (partner < tile || kept_count >= chunk.rule.max_kept) return;

  const Candidate<Real>* const all = chunk.candidates + problem * chunk.length;
  const int position = tile * kTile + thread;
  const Candidate<Real> own = all[chunk.first + smaller(position, chunk.size - 1)];
  if (partner < chunk.tiles) {
    const int count = smaller(chunk.size - partner * kTile, kTile);
    if (thread < count) others[thread] = all[chunk.first + partner * kTile + thread];
    __syncthreads();
    chunk.overlaps[(problem * chunk.tiles * kTile + position) * chunk.tiles + partner] =
        conflicts(own, others, count, chunk.rule);
    return;
  }

  const int slice = partner - chunk.tiles;
  bool taken = own.dropped || position >= chunk.size;
  for (int first = slice * kTile; first < kept_count; first += chunk.slices * kTile) {
    const int count = smaller(kept_count - first, kTile);
    if (thread < count)
      others[thread] = all[chunk.kept[problem * chunk.rule.max_kept + first + thread]];
    __syncthreads();
    taken = taken || conflicts(own, others, count, chunk.rule);
    __syncthreads();
  }
  const unsigned votes = __ballot_sync(~0u, taken);
  if (thread % 32 == 0)
    chunk.taken[((problem * chunk.slices + slice) * chunk.tiles * kTile + position) / 32] = votes;
}

// One block per problem.
template <class Real>
__global__ void __launch_bounds__(kSettleThreads, 1)
    settle_kernel(const __grid_constant__ Launch<Chunk<Real>> chunk) {
  __shared__ Bits within_tile[kChunk], taken[kChunkTiles], winners;
  const int64_t problem = chunk.block();
  const int thread = threadIdx.x, tiles = chunk.tiles;
  int kept_count = chunk.kept_before(problem);
  if (kept_count >= chunk.rule.max_kept) return;

  const Bits* const overlaps = chunk.overlaps + problem * tiles * kTile * tiles;
  for (int i = thread; i < chunk.size; i += kSettleThreads)
    within_tile[i] = overlaps[i * tiles + i / kTile];
  if (thread < tiles) {
    Bits bits = 0;
    for (int slice = 0; slice < chunk.slices; ++slice) {
      const unsigned* halves =
          chunk.taken + ((problem * chunk.slices + slice) * tiles + thread) * 2;
      bits |= halves[0] | Bits{halves[1]} << 32;
    }
    taken[thread] = bits;
  }
  __syncthreads();

  for (int tile = 0; tile < tiles && kept_count < chunk.rule.max_kept; ++tile) {
    if (thread == 0) {
      Bits open = ~taken[tile], won = 0;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kTile; ++i) {
        // Loading whatever the outcome keeps shared memory's latency out of the chain.
        const Bits losers = within_tile[smaller(tile * kTile + i, chunk.size - 1)];
        if (open >> i & 1) won |= Bits{1} << i, open &= ~losers;
      }
      winners = won;
    }
    __syncthreads();

    const Bits won = winners;
    const int lane = thread % kTile, rank = kept_count + __popcll(won & ((Bits{1} << lane) - 1));
    if (thread < kTile && (won >> lane & 1) && rank < chunk.rule.max_kept) {
      chunk.kept[problem * chunk.rule.max_kept + rank] =
          static_cast<int32_t>(chunk.first + tile * kTile + lane);
    }
    kept_count += __popcll(won);
    if (lane > tile && lane < tiles) {
      constexpr int kRows = kTile * kTile / kSettleThreads;
      Bits bits = 0;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const int row = thread / kTile * kRows + i;
        if (won >> row & 1) bits |= overlaps[(tile * kTile + row) * tiles + lane];
      }
      atomicOr(&taken[lane], bits);
    }
    __syncthreads();
  }
  if (thread == 0)
    chunk.kept_counts[problem] =
        static_cast<int32_t>(smaller<int64_t>(kept_count, chunk.rule.max_kept));
}

// Fills in `kept` and `kept_counts`.
template <class Real>
static Problems<Real> suppress(const CudaContext& context, Problems<Real> problems) {
  problems.kept = context.scratch<int32_t>(problems.count * problems.rule.max_kept);
  problems.kept_counts = context.scratch<int32_t>(problems.count);
  const int64_t most_tiles = ceil_div<int64_t>(smaller<int64_t>(problems.length, kChunk), kTile);
  Chunk<Real> chunk{problems,
                    0,
                    0,
                    0,
                    0,
                    context.scratch<Bits>(problems.count * most_tiles * kTile * most_tiles),
                    context.scratch<unsigned>(problems.count * kKeptSlices * most_tiles * 2)};
  for (; chunk.first < problems.length; chunk.first += kChunk) {
    chunk.size = static_cast<int>(smaller<int64_t>(problems.length - chunk.first, kChunk));
    chunk.tiles = ceil_div(chunk.size, kTile);
    chunk.slices = static_cast<int>(
        clamped<int64_t>(smaller(chunk.first, problems.rule.max_kept) / kTile, 1, kKeptSlices));
    launch(context, compare_kernel<Real>,
           problems.count * chunk.tiles * (chunk.tiles + chunk.slices), kTile, chunk);
    launch(context, settle_kernel<Real>, problems.count, kSettleThreads, chunk);
  }
  return problems;
}

}  // namespace torch_ops::nms::gpu
