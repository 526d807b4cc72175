// Any copy at all: a thread gathers the words of 16 bytes of the output, wherever they are.
#pragma once

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/rearrange/geometry.h"

namespace torch_ops::rearrange::gathering {

using namespace cuda;

inline constexpr int kThreads = 256, kPacksPerThread = 4, kMaxPeriod = 240;

// The innermost loops make a short period, whose offsets a block lists once. With the next loop
// they make a row, which is longer than a pack or else the whole output. Strides count words.
template <class Index>
struct Arguments {
  // Every loop but a lone one has at least two steps.
  static constexpr int kMaxLoops = 8 * sizeof(Index) - 1;
  const void* input;
  void* output;
  Index words;
  Divisor<Index> period, row;
  int loop_count, period_loops;
  struct {
    Divisor<Index> size;
    Index stride;
  } loops[kMaxLoops];  // innermost first

  // The sum over the loops from `first` to `last`. That one takes all that is left of `index`.
  __device__ Index offset(Index index, int first, int last) const {
    Index sum = 0;
    TORCH_OPS_NO_UNROLL
    for (int i = first; i < last; ++i) sum += loops[i].size.take(index) * loops[i].stride;
    return sum + index * loops[last].stride;
  }
};

template <class Word, class Index>
__global__ void __launch_bounds__(kThreads, 4)
    gather_kernel(const __grid_constant__ Launch<Arguments<Index>> launch) {
  constexpr int kCount = kPackSize<Word>;
  static_assert(kMaxPeriod + kCount <= kThreads);
  // Runs on past the period as if the row never ended, which may wrap around.
  using Offset = std::make_unsigned_t<Index>;
  __shared__ Offset offsets[kThreads];
  const int thread = threadIdx.x, row_loop = launch.period_loops, last_loop = launch.loop_count - 1;
  if (thread < launch.period.value() + kCount) {
    Index periods = thread;
    const Index within = launch.offset(launch.period.take(periods), 0, row_loop);
    offsets[thread] = within + static_cast<Offset>(periods) * launch.loops[row_loop].stride;
  }
  __syncthreads();

  const Word* const input = static_cast<const Word*>(launch.input);
  Word* const output = static_cast<Word*>(launch.output);
  constexpr int kRound = kThreads * kCount;
  const Index begin = static_cast<Index>(launch.block()) * kPacksPerThread * kRound;
  const Index end = smaller<Index>(begin + kPacksPerThread * kRound, launch.words);
  TORCH_OPS_NO_UNROLL
  for (Index first = begin + thread * kCount; first < end; first += kRound) {
    if (first + kCount > launch.words) {
      for (Index i = first; i < launch.words; ++i)
        output[i] = input[launch.offset(i, 0, last_loop)];
      return;
    }
    Index periods = first, rows = first;
    const Offset* const own = offsets + launch.period.take(periods);
    const Offset start = launch.offset(periods, row_loop, last_loop);
    const Index left_in_row = launch.row.value() - launch.row.take(rows);
    Offset next_start = 0;
    if (left_in_row < kCount)
      next_start = launch.offset(rows + 1, row_loop + 1, last_loop) - own[left_in_row];
    store_unaligned(output + first, make_pack<Pack<Word, kCount>>([&](int i) {
                      return load_one(input + ((i < left_in_row ? start : next_start) + own[i]));
                    }));
  }
}

// `loops` go from the input to the output, in the output's order.
template <class Word, class Index>
void launch_gather(const CudaContext& context, const void* input, void* output,
                   const std::vector<Loop>& loops) {
  Arguments<Index> arguments{};
  arguments.input = input;
  arguments.output = output;
  int64_t words = 1, period = 1;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (words <= kMaxPeriod) {
      period = words;
      arguments.period_loops = arguments.loop_count;
    }
    arguments.loops[arguments.loop_count++] = {Divisor<Index>(loop->size),
                                               static_cast<Index>(loop->from / sizeof(Word))};
    words *= loop->size;
  }
  arguments.words = static_cast<Index>(words);
  arguments.period = Divisor<Index>(period);
  arguments.row = Divisor<Index>(period * arguments.loops[arguments.period_loops].size.value());
  const int64_t blocks = ceil_div<int64_t>(words, kThreads * kPacksPerThread * kPackSize<Word>);
  launch(context, gather_kernel<Word, Index>, {blocks, kThreads}, arguments);
}

inline void gather(const CudaContext& context, const Plan& plan) {
  std::vector<Loop> loops = plan.loops;
  loops.insert(loops.end(), plan.way_loops.begin(), plan.way_loops.end());
  loops.push_back({plan.length, plan.element_bytes, plan.element_bytes * plan.ways});
  if (!plan.packs) {
    for (Loop& loop : loops) std::swap(loop.from, loop.to);
  }
  loops.push_back({plan.element_bytes, 1, 1});
  loops = fewest_loops(std::move(loops));

  // What is contiguous in the input moves in the largest words that its alignment allows.
  const char* const input = plan.packs ? plan.streams : plan.packed;
  if (loops.empty() || loops.back().from != 1) loops.push_back({1, 1, 1});
  uint64_t bits = 16 | reinterpret_cast<uintptr_t>(input) |
                  reinterpret_cast<uintptr_t>(plan.output) | loops.back().size;
  int64_t input_bytes = 0;
  for (const Loop& loop : loops) {
    if (&loop != &loops.back()) bits |= loop.from;
    input_bytes += loop.size * loop.from;
  }
  const int64_t word_bytes = bits & -bits;
  loops.back() = {loops.back().size / word_bytes, word_bytes, word_bytes};
  if (loops.back().size == 1 && loops.size() > 1) loops.pop_back();
  with_word_type(word_bytes, [&](auto word) {
    with_index_type(larger(input_bytes, plan.output_bytes) / word_bytes, [&](auto index) {
      launch_gather<decltype(word), decltype(index)>(context, input, plan.output, loops);
    });
  });
}

}  // namespace torch_ops::rearrange::gathering
