// A block moves a tile of rows through shared memory, so that both sides are read and written in
// whole runs: 16 bytes per thread, or as many as the tensors' alignment allows.
#pragma once

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/rearrange/params.h"

namespace torch_ops::rearrange::tiles {

using namespace cuda;

inline constexpr int kThreads = 256, kTileBytes = 16 << 10, kMaxTileRows = kThreads, kMaxLoops = 8;

// Strides count elements.
struct Loops {
  Divisor<int64_t> sizes[kMaxLoops];
  int64_t from[kMaxLoops], to[kMaxLoops];
  int count;

  __device__ Loop offsets(int64_t index) const {
    Loop sum{};
    for (int i = count - 1; i >= 0; --i) {
      const int64_t digit = sizes[i].take(index);
      sum.from += digit * from[i];
      sum.to += digit * to[i];
    }
    return sum;
  }
};

struct Arguments {
  void *streams, *packed;
  Loops loops, way_loops;
  int64_t rows, length;
  Divisor<int64_t> tiles_per_row;
  int ways, tile_rows, tile_length;
  // In packs: one stream of a tile's row, one stream of the tile, and a packed row.
  Divisor<int> stream_packs, way_packs, row_packs;
};

// kCount is the number of elements that a thread moves at once.
template <class T, int kCount, bool kPack>
__global__ void __launch_bounds__(kThreads, 4)
    move_kernel(const __grid_constant__ Launch<Arguments> launch) {
  // One spare word per 128 bytes keeps the streams' strided accesses off each other's banks.
  constexpr int kLine = 128 / sizeof(T), kGap = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  __shared__ T tile[kTileBytes / sizeof(T) / kLine * (kLine + kGap)];
  __shared__ int64_t stream_rows[kMaxTileRows], packed_rows[kMaxTileRows], way_starts[kMaxWays];
  const auto slot = [&](unsigned index) -> T& { return tile[index + index / kLine * kGap]; };

  int64_t block = launch.block();
  const int64_t first = launch.tiles_per_row.take(block) * launch.tile_length;
  const int ways = launch.ways, thread = threadIdx.x;
  const int rows =
      static_cast<int>(smaller<int64_t>(launch.rows - block * launch.tile_rows, launch.tile_rows));
  const int length = static_cast<int>(smaller<int64_t>(launch.length - first, launch.tile_length));
  if (thread < rows) {
    const Loop offsets = launch.loops.offsets(block * launch.tile_rows + thread);
    stream_rows[thread] = offsets.from + first;
    packed_rows[thread] = offsets.to + first * ways;
  }
  for (int way = thread; way < ways; way += kThreads)
    way_starts[way] = launch.way_loops.offsets(way).from;
  __syncthreads();

  // A pack in global memory, and where its elements are in the tile.
  struct Place {
    T* global;
    int start, step;
  };
  const auto on_streams = [&](int item) {
    const int way = launch.way_packs.quotient(item);
    int row = item - way * launch.way_packs.value();
    const int x = launch.stream_packs.take(row) * kCount;
    if (way >= ways || row >= rows || x >= length) return Place{};
    return Place{static_cast<T*>(launch.streams) + stream_rows[row] + way_starts[way] + x,
                 (row * launch.tile_length + x) * ways + way, ways};
  };
  const auto on_packed = [&](int item) {
    int row = item;
    const int x = launch.row_packs.take(row) * kCount;
    if (row >= rows || x >= length * ways) return Place{};
    return Place{static_cast<T*>(launch.packed) + packed_rows[row] + x, item * kCount, 1};
  };

  // Several loads are on their way before the first is used, as far as registers allow.
  constexpr int kBatch = kCount < 16 ? 4 : 2;
  const int items = launch.way_packs.value() * ways;
  for (int base = thread; base < items; base += kBatch * kThreads) {
    Place places[kBatch];
    Pack<T, kCount> packs[kBatch];
    TORCH_OPS_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      places[k] = kPack ? on_streams(base + k * kThreads) : on_packed(base + k * kThreads);
      if (places[k].global) packs[k] = load_pack<kCount>(places[k].global);
    }
    TORCH_OPS_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (!places[k].global) continue;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kCount; ++i)
        slot(places[k].start + i * places[k].step) = packs[k].values[i];
    }
  }
  __syncthreads();
  for (int item = thread; item < items; item += kThreads) {
    const Place place = kPack ? on_packed(item) : on_streams(item);
    if (!place.global) continue;
    store_pack(place.global, make_pack<Pack<T, kCount>>(
                                 [&](int i) { return slot(place.start + i * place.step); }));
  }
}

inline Loops to_device(const Loop* loops, size_t count, int64_t element_bytes) {
  Loops result{};
  for (const Loop* loop = loops; loop < loops + count; ++loop, ++result.count) {
    result.sizes[result.count] = Divisor<int64_t>(loop->size);
    result.from[result.count] = loop->from / element_bytes;
    result.to[result.count] = loop->to / element_bytes;
  }
  return result;
}

template <class T, int kCount, bool kPack>
void launch_moves(const CudaContext& context, const Plan& plan) {
  Arguments arguments{};
  arguments.streams = plan.streams;
  arguments.packed = plan.packed;
  arguments.loops = to_device(plan.loops.data(), plan.loops.size(), sizeof(T));
  arguments.way_loops = to_device(plan.way_loops.data(), plan.way_loops.size(), sizeof(T));
  arguments.rows = 1;
  for (const Loop& loop : plan.loops) arguments.rows *= loop.size;
  arguments.length = plan.length * plan.element_bytes / sizeof(T);
  arguments.ways = static_cast<int>(plan.ways);

  const int64_t positions = kTileBytes / sizeof(T) / plan.ways / kCount * kCount;
  const int64_t tiles_per_row = ceil_div(arguments.length, positions);
  arguments.tiles_per_row = Divisor<int64_t>(tiles_per_row);
  arguments.tile_length =
      static_cast<int>(round_up<int64_t>(ceil_div(arguments.length, tiles_per_row), kCount));
  arguments.tile_rows =
      static_cast<int>(smaller<int64_t>(positions / arguments.tile_length, kMaxTileRows));
  const int packs = arguments.tile_length / kCount;
  arguments.stream_packs = Divisor<int>(packs);
  arguments.way_packs = Divisor<int>(packs * arguments.tile_rows);
  arguments.row_packs = Divisor<int>(packs * arguments.ways);
  launch(context, move_kernel<T, kCount, kPack>,
         {ceil_div<int64_t>(arguments.rows, arguments.tile_rows) * tiles_per_row, kThreads},
         arguments);
}

// The largest power of two, up to 16, that divides the start and size of every run.
inline int64_t alignment(const Plan& plan) {
  uint64_t bits = 16 | reinterpret_cast<uintptr_t>(plan.streams) |
                  reinterpret_cast<uintptr_t>(plan.packed) | plan.length * plan.element_bytes;
  for (const Loop& loop : plan.loops) bits |= loop.from | loop.to;
  for (const Loop& loop : plan.way_loops) bits |= loop.from;
  return bits & -bits;
}

// Does nothing, and returns false, where gathering is as fast or the only way.
inline bool move_if_suited(const CudaContext& context, const Plan& plan) {
  const int64_t aligned = alignment(plan), packed_step = plan.element_bytes * plan.ways;
  const bool fills_tile = plan.length * packed_step * kMaxTileRows >= kTileBytes;
  if (plan.ways == 1 || aligned < plan.element_bytes || !fills_tile ||
      larger(plan.loops.size(), plan.way_loops.size()) > kMaxLoops) {
    return false;
  }
  // Narrow accesses pay only where a gather would use little of each sector that it reads.
  if (aligned < 16 && (plan.packs || packed_step < (aligned == 8 ? 16 : 32))) return false;
  with_word_type(plan.element_bytes, [&](auto word) {
    using T = decltype(word);
    if (plan.packs) return launch_moves<T, kPackSize<T>, true>(context, plan);
    with_word_type(aligned, [&](auto access) {
      if constexpr (sizeof access >= sizeof(T))
        launch_moves<T, sizeof access / sizeof(T), false>(context, plan);
    });
  });
  return true;
}

}  // namespace torch_ops::rearrange::tiles
