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
  for (int64_t left = runs.count; left > 0;
       --left, source += runs.source_stride, target += runs.target_stride) {
    if constexpr (kChunk == kVectorBytes) {
      for (int64_t at = 0; at < last; at += kChunk) store(target + at, load<Words>(source + at));
      store(target + last, load<Words>(source + last));
    } else {
      move(0);
      if (last > 0) move(last);
    }
  }
}

template <int kChunk = kVectorBytes>
TORCH_OPS_INLINE void copy_runs(const char* source, char* target, Runs runs) {
  if (runs.bytes >= kChunk) return copy_chunks<kChunk>(source, target, runs);
  if constexpr (kChunk > 1) copy_runs<kChunk / 2>(source, target, runs);
}

}  // namespace torch_ops::simd::TORCH_OPS_ISA
