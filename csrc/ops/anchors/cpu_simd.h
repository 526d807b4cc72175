// An anchor's x coordinates depend only on its column, and its y coordinates only on its row. So
// both are computed once, in the output's type, and each anchor is the OR of two table entries.
// Compiled once per instruction set.

namespace torch_ops::anchors::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

// The tables of a task fit in L1.
inline constexpr int64_t kTableAnchors = 512;

// `bytes` is a multiple of 8.
TORCH_OPS_INLINE void combine(const void* xs, const void* ys, char* target, int64_t bytes) {
  const auto *a = static_cast<const char*>(xs), *b = static_cast<const char*>(ys);
  int64_t at = 0;
  for (; at + kVectorBytes <= bytes; at += kVectorBytes)
    store(target + at, load<Words>(a + at) | load<Words>(b + at));
  for (; at < bytes; at += 8) store(target + at, load<uint64_t>(a + at) | load<uint64_t>(b + at));
}

// A strip is up to kTableAnchors of a row's anchors.
template <class T>
void write_strip(const Params& params, Range<int64_t> strip, Range<int64_t> rows) {
  alignas(64) T xs[kTableAnchors][4], ys[kTableAnchors][4];
  const auto set = [&](T* entry, int axis, int64_t anchor, int64_t cell) {
    for (int corner = axis; corner < 4; corner += 2) {
      entry[corner] = from_real<T>(coordinate<T>(params, anchor, corner, cell));
      entry[corner ^ 1] = T{};
    }
  };
  const int64_t count = params.count, period = smaller(count, strip.size());
  // Whole vectors, where the strip is long enough to repay the copies.
  const int64_t repeated = 16 * period <= strip.size() ? 8 * period : period;
  for (int64_t i = 0, anchor = strip.begin % count, x = strip.begin / count; i < strip.size();
       ++i) {
    set(xs[i], 0, anchor, x);
    if (++anchor < count) continue;
    anchor = 0;
    ++x;
  }
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t i = 0, anchor = strip.begin % count; i < period; ++i) {
      set(ys[i], 1, anchor, y);
      if (++anchor == count) anchor = 0;
    }
    char* target =
        static_cast<char*>(params.output) + (y * params.width * count + strip.begin) * sizeof xs[0];
    for (int64_t i = period; i < repeated; ++i)
      __builtin_memcpy(ys[i], ys[i - period], sizeof ys[i]);
    for (int64_t i = 0; i < strip.size(); i += repeated) {
      combine(xs[i], ys, target + i * sizeof xs[0],
              smaller(repeated, strip.size() - i) * sizeof xs[0]);
    }
  }
}

}  // namespace torch_ops::anchors::TORCH_OPS_ISA
