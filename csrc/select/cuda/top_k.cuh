// Puts the best candidates of several problems in order, in few launches and with no wait.
//
// Scores describes the problems:
//   int length(problem)               how many candidates it has
//   Key key(problem, index)           lower is better, and ties go to the lower index
//   void place(problem, rank, index)  takes the outcome; a rank past the length gets index -1
#pragma once

#include <limits>

#include "core/divisor.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"

namespace torch_ops::select::gpu {

using namespace cuda;

namespace ranking {

// Counting compares every pair. Past this, torch's sort is faster in spite of its many launches.
inline constexpr int kMaxCounted = 16 << 10;
inline constexpr int kCountThreads = 256, kCountTile = 1024;
inline constexpr int kSelectThreads = 1024, kDigitBits = 11;

template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  int32_t index;

  __device__ bool precedes(Entry other) const {
    return (key < other.key) | ((key == other.key) & (index < other.index));
  }
};

template <class Scores>
struct Ranking {
  using Key = typename Scores::Key;
  Scores scores;
  int top;
  Divisor<int64_t> longest;
  Key* keys;  // [problem][longest]

  // If not null, only these candidates are counted: the best `top`, and some more.
  Entry<Key>* chosen;  // [problem][most_counted]
  int* chosen_counts;
  int most_counted;
};

// A block finds the ranks of a warp's worth of candidates. Each of its warps takes other rivals.
template <class Scores>
__global__ void __launch_bounds__(kCountThreads, 4)
    count_kernel(const __grid_constant__ Launch<Ranking<Scores>> launch) {
  using Key = typename Scores::Key;
  __shared__ Entry<Key> rivals[kCountTile];
  __shared__ int ranks[kWarp];
  const int thread = threadIdx.x, lane = thread % kWarp,
            blocks = ceil_div(launch.most_counted, kWarp);
  const int64_t problem = launch.block() / blocks;
  const int position = static_cast<int>(launch.block() % blocks) * kWarp + lane;
  const int count = launch.chosen ? launch.chosen_counts[problem] : launch.scores.length(problem);
  const auto entry = [&](int i) {
    return launch.chosen ? launch.chosen[problem * launch.most_counted + i]
                         : Entry<Key>{launch.scores.key(problem, i), i};
  };
  const Entry<Key> own = position < count ? entry(position) : Entry<Key>{0, -1};
  if (thread < kWarp) ranks[lane] = 0;

  int better = 0;
  for (int first = 0; first < count && position - lane < count; first += kCountTile) {
    const int size = smaller(count - first, kCountTile);
    for (int i = thread; i < size; i += kCountThreads) rivals[i] = entry(first + i);
    __syncthreads();
    for (int i = thread / kWarp; i < size; i += kCountThreads / kWarp)
      better += rivals[i].precedes(own);
    __syncthreads();
  }
  if (better > 0) atomicAdd(&ranks[lane], better);
  __syncthreads();
  const int rank = position < count ? ranks[lane] : position;
  if (thread < kWarp && rank < launch.top) launch.scores.place(problem, rank, own.index);
}

// Radix selection by one block. It stops at the first digit that leaves few enough candidates.
class Cut {
 public:
  __device__ Cut(int wanted, int spare) : wanted_(wanted), spare_(spare) {}

  // The highest value to take. value_of(i, value) says whether candidate i is still in question.
  // All threads of the block call this.
  template <class Value, class ValueOf>
  __device__ Value narrow(int count, ValueOf value_of) {
    constexpr int kDigits = 1 << kDigitBits, kOwnDigits = kDigits / kSelectThreads;
    __shared__ int histogram[kDigits], warp_totals[kSelectThreads / kWarp];
    __shared__ Outcome outcome;
    const int thread = threadIdx.x;
    Value lowest = 0, span = ~Value{0};
    for (int shift = 8 * sizeof(Value); shift > 0 && !found_;) {
      shift = larger(shift - kDigitBits, 0);
      for (int i = thread; i < kDigits; i += kSelectThreads) histogram[i] = 0;
      __syncthreads();
      TORCH_OPS_UNROLL_BY_8
      for (int i = thread; i < count; i += kSelectThreads) {
        Value value;
        if (value_of(i, value) && value - lowest <= span)
          atomicAdd(&histogram[(value - lowest) >> shift], 1);
      }
      __syncthreads();

      int own = 0;
      for (int i = 0; i < kOwnDigits; ++i) own += histogram[thread * kOwnDigits + i];
      int before = sum_up_to_lane(own);
      if (thread % kWarp == kWarp - 1) warp_totals[thread / kWarp] = before;
      __syncthreads();
      before -= own;
      for (int warp = 0; warp < thread / kWarp; ++warp) before += warp_totals[warp];
      for (int digit = thread * kOwnDigits; digit < (thread + 1) * kOwnDigits;
           before += histogram[digit++]) {
        if (before >= wanted_ || before + histogram[digit] < wanted_) continue;
        outcome = {digit, before, histogram[digit]};
      }
      __syncthreads();
      lowest += static_cast<Value>(outcome.digit) << shift;
      span = (Value{1} << shift) - 1;
      wanted_ -= outcome.better;
      found_ = outcome.tied <= wanted_ + spare_;
    }
    return lowest + span;
  }

 private:
  // It is read in one wide load, which must not reach into other shared variables.
  struct alignas(16) Outcome {
    int digit, better, tied;
  };

  static __device__ int sum_up_to_lane(int value) {
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int lower = __shfl_up_sync(~0u, value, distance);
      if (static_cast<int>(threadIdx.x % kWarp) >= distance) value += lower;
    }
    return value;
  }

  int wanted_, spare_;
  bool found_ = false;
};

// One block per problem fills in `chosen`, in no particular order.
template <class Scores>
__global__ void __launch_bounds__(kSelectThreads, 1)
    select_kernel(const __grid_constant__ Launch<Ranking<Scores>> launch) {
  using Key = typename Scores::Key;
  using Bits = std::make_unsigned_t<Key>;
  __shared__ int taken;
  const int64_t problem = launch.block();
  const Key* const keys = launch.keys + problem * launch.longest.value();
  const int count = launch.scores.length(problem);
  const auto bits_of = [](Key key) { return static_cast<Bits>(key) ^ ~(~Bits{0} >> 1); };

  Bits last_bits = ~Bits{0};
  uint32_t last_index = ~0u;
  if (count > launch.most_counted) {
    Cut cut(launch.top, launch.most_counted - launch.top);
    last_bits = cut.narrow<Bits>(count, [&](int i, Bits& value) {
      value = bits_of(load_one(keys + i));
      return true;
    });
    last_index = cut.narrow<uint32_t>(count, [&](int i, uint32_t& value) {
      value = i;
      return bits_of(load_one(keys + i)) == last_bits;
    });
  }
  if (threadIdx.x == 0) taken = 0;
  __syncthreads();
  Entry<Key>* const chosen = launch.chosen + problem * launch.most_counted;
  TORCH_OPS_UNROLL_BY_8
  for (int i = threadIdx.x; i < count; i += kSelectThreads) {
    const Key key = load_one(keys + i);
    if (bits_of(key) < last_bits ||
        (bits_of(key) == last_bits && static_cast<uint32_t>(i) <= last_index))
      chosen[atomicAdd(&taken, 1)] = {key, i};
  }
  __syncthreads();
  if (threadIdx.x == 0) launch.chosen_counts[problem] = taken;
}

template <class Scores>
struct WriteKeys : Ranking<Scores> {
  __device__ void operator()(int64_t i) const {
    int64_t problem = i;
    const auto index = static_cast<int>(this->longest.take(problem));
    this->keys[i] =
        index < this->scores.length(problem) ? this->scores.key(problem, index) : kWorst;
  }
  static constexpr auto kWorst = std::numeric_limits<typename Scores::Key>::max();
};

template <class Scores>
struct PlaceSorted : Ranking<Scores> {
  const int64_t* order;
  __device__ void operator()(int64_t i) const {
    const int64_t problem = i / this->top;
    const auto rank = static_cast<int>(i % this->top);
    const auto index = static_cast<int>(order[problem * this->longest.value() + rank]);
    this->scores.place(problem, rank, rank < this->scores.length(problem) ? index : -1);
  }
};

}  // namespace ranking

// Places ranks 0 to top - 1 of each problem. No length is above `longest`, nor is `top`.
template <class Scores>
static void place_best(const CudaContext& context, const Scores& scores, int64_t count, int longest,
                       int top) {
  using namespace ranking;
  using Key = typename Scores::Key;
  const int most_counted = smaller(longest, top + top / 4 + kCountTile);
  Ranking<Scores> arguments{scores,  top,         Divisor<int64_t>(longest), nullptr, nullptr,
                            nullptr, most_counted};
  const auto write_keys = [&](void* keys) {
    arguments.keys = static_cast<Key*>(keys);
    for_each_index(context, count * longest, WriteKeys<Scores>{arguments});
  };
  if (most_counted > kMaxCounted) {
    const int64_t* const order = context.argsort(count, longest, sizeof(Key), write_keys);
    return for_each_index(context, count * top, PlaceSorted<Scores>{arguments, order});
  }
  if (most_counted < longest) {
    write_keys(context.scratch<Key>(count * longest));
    arguments.chosen = context.scratch<Entry<Key>>(count * most_counted);
    arguments.chosen_counts = context.scratch<int>(count);
    launch(context, select_kernel<Scores>, {count, kSelectThreads}, arguments);
  }
  launch(context, count_kernel<Scores>, {count * ceil_div(most_counted, kWarp), kCountThreads},
         arguments);
}

}  // namespace torch_ops::select::gpu
