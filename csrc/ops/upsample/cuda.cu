// Each thread writes 16 consecutive bytes of the output, whatever rows and pixels they belong to.
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "ops/upsample/params.h"

namespace torch_ops::upsample {
namespace {

using namespace cuda;

constexpr int kThreads = 256;

// A word is the largest unit that the alignment of the input's pixels allows.
struct Arguments {
  Params params;
  int64_t words;
  Divisor<int64_t> pixel_words;
};

// The input row that lands on an output row, or null.
__device__ const char* find_row(const Params& params, int64_t row) {
  const int64_t y = params.y.source(params.y.output_size.take(row));
  const char* plane = y < 0 ? nullptr : params.source_plane(row);
  return plane ? plane + y * params.y.input_stride : nullptr;
}

template <class Word>
__global__ void __launch_bounds__(kThreads, 4)
    upsample_kernel(const __grid_constant__ Launch<Arguments> launch) {
  constexpr int kCount = kPackSize<Word>;
  const Params& params = launch.params;
  const int64_t first = (launch.block() * kThreads + threadIdx.x) * kCount;
  if (first >= launch.words) return;

  int64_t row = first;
  int64_t word = launch.pixel_words.take(row), column = params.x.output_size.take(row);
  const char* source_row = find_row(params, row);
  auto pack = bit_cast<Pack<Word, kCount>>(params.value);
  TORCH_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (const int64_t x = source_row ? params.x.source(column) : -1; x >= 0) {
      pack.values[i] = reinterpret_cast<const Word*>(source_row + x * params.x.input_stride)[word];
    }
    if (i + 1 == kCount || ++word < launch.pixel_words.value()) continue;
    word = 0;
    if (++column < params.x.output_size.value()) continue;
    column = 0;
    source_row = find_row(params, ++row);
  }

  Word* const target = reinterpret_cast<Word*>(params.output) + first;
  if (first + kCount <= launch.words) return store_pack(target, pack);
  TORCH_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (first + i < launch.words) target[i] = pack.values[i];
  }
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  uint64_t bits = 16 | reinterpret_cast<uintptr_t>(params.input) | params.pixel_bytes |
                  params.x.input_stride | params.y.input_stride;
  for (const Axis& axis : params.outer) bits |= axis.input_stride;
  with_word_type(bits & -bits, [&](auto word) {
    using Word = decltype(word);
    const Arguments arguments{params, params.output_bytes() / int64_t{sizeof word},
                              Divisor<int64_t>(params.pixel_bytes / sizeof word)};
    launch(context, upsample_kernel<Word>,
           ceil_div<int64_t>(arguments.words, kThreads * kPackSize<Word>), kThreads, arguments);
  });
}

}  // namespace torch_ops::upsample
