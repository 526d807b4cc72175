// Copies that are too short or too many for memcpy. Compiled once per instruction set.

namespace torch_ops::simd::TORCH_OPS_ISA {

struct Runs {
  int64_t count, bytes, source_stride, target_stride;
};

// Each run is one kChunk, or several of which the last may overlap.
template <int kChunk>
TORCH_OPS_INLINE void copy_chunks(const char* source, char* target, Runs runs) {
  const int64_t last = runs.bytes - kChunk;
  const auto move = [&](int64_t at) { __builtin_memcpy(target + at, source + at, kChunk); };
  if (last == 0) {
#pragma GCC unroll 4
    for (int64_t left = runs.count; left > 0;
         --left, source += runs.source_stride, target += runs.target_stride)
      move(0);
    return;
  }
  for (int64_t left = runs.count; left > 0;
       --left, source += runs.source_stride, target += runs.target_stride) {
    if constexpr (kChunk == kVectorBytes) {
      for (int64_t at = 0; at < last; at += kChunk) store(target + at, load<Words>(source + at));
      store(target + last, load<Words>(source + last));
    } else {
      move(0);
      move(last);
    }
  }
}

// Calls visit with the largest chunk that fits in `bytes`, if any does.
template <int kChunk = kVectorBytes, class Visit>
TORCH_OPS_INLINE void with_chunk(int64_t bytes, Visit visit) {
  if (bytes >= kChunk) return visit(std::integral_constant<int, kChunk>{});
  if constexpr (kChunk > 1) with_chunk<kChunk / 2>(bytes, visit);
}

[[gnu::flatten]] inline void copy_runs(const char* source, char* target, const Runs& runs) {
  with_chunk(runs.bytes, [&](auto chunk) { copy_chunks<chunk.value>(source, target, runs); });
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
