// A block builds a stretch of the output in shared memory: first the fill value, then the input
// that lands there. So index arithmetic is paid per input word, and every store is 16 bytes.
#include <vector>

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/upsample/params.h"

namespace torch_ops::upsample {
namespace {

using namespace cuda;

constexpr int kThreads = 256, kStretchBytes = 16 << 10, kMaxAxes = 6;

// Of an axis's input, `count` indices land on the output, at first + i * step. Strides count words.
template <class Index>
struct Landing {
  Divisor<Index> output_size, count, step;
  Index first, input_stride, output_stride;
};

// A word is the largest unit that the alignment of the input's pixels allows. Those that land are
// numbered in the output's order.
template <class Index>
struct Arguments {
  Pattern value;
  const void* input;  // the first word that lands, or null if none does
  void* output;
  Index output_words, first_target;
  Landing<Index> axes[kMaxAxes];  // innermost first
  int axis_count;

  __device__ Index words_landing_before(Index position) const {
    Index total = 0, inner = 1;
    TORCH_OPS_NO_UNROLL
    for (int i = 0; i < axis_count; ++i) {
      const Landing<Index>& axis = axes[i];
      Index steps = (i + 1 < axis_count ? axis.output_size.take(position) : position) - axis.first;
      const bool starts_later = steps < 0, between = !starts_later && axis.step.take(steps) > 0;
      const Index before = starts_later ? 0 : smaller<Index>(steps + between, axis.count.value());
      const bool lands = !starts_later && !between && before < axis.count.value();
      total = before * inner + (lands ? total : 0);
      inner *= axis.count.value();
    }
    return total;
  }
};

template <class Word, class Index>
__global__ void __launch_bounds__(kThreads,
                                  blocks_that_fit(kThreads,
                                                  sizeof(Index) == 4 && sizeof(Word) < 16 ? 6 : 4))
    upsample_kernel(const __grid_constant__ Launch<Arguments<Index>> launch) {
  constexpr int kCount = kPackSize<Word>, kWords = kStretchBytes / sizeof(Word), kBatch = 4;
  using Words = Pack<Word, kCount>;
  __shared__ Words packs[kWords / kCount];
  __shared__ Index bounds[2];
  Word* const stretch = reinterpret_cast<Word*>(packs);
  const int thread = threadIdx.x;
  const Index begin = static_cast<Index>(launch.block()) * kWords;
  const int size = static_cast<int>(smaller<Index>(launch.output_words - begin, kWords));
  if (thread < 2)
    bounds[thread] = launch.input ? launch.words_landing_before(begin + thread * size) : 0;
  for (int i = thread; i < kWords / kCount; i += kThreads) packs[i] = bit_cast<Words>(launch.value);
  __syncthreads();

  const Index end = bounds[1];
  for (Index base = bounds[0] + thread; base < end; base += kBatch * kThreads) {
    Index rest[kBatch], sources[kBatch] = {}, targets[kBatch] = {};
    TORCH_OPS_UNROLL
    for (int k = 0; k < kBatch; ++k) rest[k] = smaller<Index>(base + k * kThreads, end - 1);
    TORCH_OPS_NO_UNROLL
    for (int i = 0; i < launch.axis_count; ++i) {
      const Landing<Index>& axis = launch.axes[i];
      TORCH_OPS_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const Index digit = axis.count.take(rest[k]);
        sources[k] += digit * axis.input_stride;
        targets[k] += digit * axis.output_stride;
      }
    }
    const auto words = make_pack<Pack<Word, kBatch>>(
        [&](int k) { return load_one(static_cast<const Word*>(launch.input) + sources[k]); });
    TORCH_OPS_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (base + k * kThreads < end)
        stretch[launch.first_target + targets[k] - begin] = words.values[k];
    }
  }
  __syncthreads();

  Word* const output = static_cast<Word*>(launch.output) + begin;
  for (int i = thread; i < size / kCount; i += kThreads)
    store_unaligned(output + i * kCount, packs[i]);
  if (const int i = size / kCount * kCount + thread; i < size) output[i] = stretch[i];
}

// The axes that matter, innermost first, with a pixel's words as one more.
std::vector<SpreadAxis> axes_of(const Params& params, int64_t word_bytes) {
  SpreadAxis words;
  words.input_size = params.pixel_bytes / word_bytes;
  words.output_size = Divisor(words.input_size);
  words.input_stride = word_bytes;
  std::vector<SpreadAxis> axes;
  for (const SpreadAxis& axis :
       {words, params.x, params.y, params.outer[2], params.outer[1], params.outer[0]}) {
    if (axis.output_size.value() > 1 || axis.input_size != 1 || axis.before != 0)
      axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back(words);
  return axes;
}

template <class Word, class Index>
void upsample(const CudaContext& context, const Params& params,
              const std::vector<SpreadAxis>& axes) {
  constexpr int64_t kBytes = sizeof(Word);
  Arguments<Index> arguments{};
  arguments.value = params.value;
  arguments.output = params.output;
  int64_t first_source = 0, words = 1;
  bool any_lands = true;
  for (const SpreadAxis& axis : axes) {
    const int64_t size = axis.output_size.value();
    const Range<int64_t> inputs = axis.landing_on({0, size});
    any_lands &= inputs.size() > 0;
    if (any_lands) {
      const int64_t first = axis.target(inputs.begin), step = smaller(axis.step.value(), size);
      const int64_t input_stride = inputs.size() > 1 ? axis.input_stride / kBytes : 0;
      arguments.axes[arguments.axis_count++] = {Divisor<Index>(size),
                                                Divisor<Index>(inputs.size()),
                                                Divisor<Index>(step),
                                                static_cast<Index>(first),
                                                static_cast<Index>(input_stride),
                                                static_cast<Index>(step * words)};
      arguments.first_target += static_cast<Index>(first * words);
      first_source += inputs.begin * axis.input_stride;
    }
    words *= size;
  }
  arguments.input = any_lands ? params.input + first_source : nullptr;
  arguments.output_words = static_cast<Index>(words);
  launch(context, upsample_kernel<Word, Index>,
         {ceil_div<int64_t>(words * kBytes, kStretchBytes), kThreads}, arguments);
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  uint64_t bits = 16 | reinterpret_cast<uintptr_t>(params.input) |
                  reinterpret_cast<uintptr_t>(params.output) | params.pixel_bytes |
                  params.x.input_stride | params.y.input_stride;
  for (const SpreadAxis& axis : params.outer) bits |= axis.input_stride;
  const int64_t word_bytes = bits & -bits;
  const std::vector<SpreadAxis> axes = axes_of(params, word_bytes);
  int64_t input_bytes = 0;
  for (const SpreadAxis& axis : axes) input_bytes += (axis.input_size - 1) * axis.input_stride;
  with_word_type(word_bytes, [&](auto word) {
    with_index_type(larger(input_bytes, params.output_bytes()) / word_bytes, [&](auto index) {
      upsample<decltype(word), decltype(index)>(context, params, axes);
    });
  });
}

}  // namespace torch_ops::upsample
