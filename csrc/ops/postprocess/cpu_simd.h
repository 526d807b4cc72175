// Finds each anchor's highest raw value, passing over NaN. Compiled once per instruction set.

namespace torch_ops::postprocess::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

inline constexpr int32_t kBlock = 512;  // anchors whose maxima stay in L1

// NaN only if `best` is.
template <class V>
TORCH_OPS_INLINE V raised(V best, V value) {
  return value > best ? value : best;
}

template <class V>
TORCH_OPS_INLINE auto highest_lane(V vector) {
  if constexpr (sizeof vector == 2 * sizeof vector[0]) {
    return raised(vector[0], vector[1]);
  } else {
    using Lane = std::decay_t<decltype(vector[0])>;
    using Half = Vec<Lane, sizeof vector / sizeof(Lane) / 2>;
    const char* const bytes = reinterpret_cast<const char*>(&vector);
    return highest_lane(raised(load<Half>(bytes), load<Half>(bytes + sizeof(Half))));
  }
}

// Vectors run along the classes, which are adjacent and fill one at least.
template <class T, class Real = RealFor<T>>
TORCH_OPS_INLINE Real highest_of_row(const T* row, int32_t classes) {
  using V = Vec<Real>;
  V even = broadcast<V>(static_cast<Real>(-INFINITY));
  V odd = raised(even, load_real<V>(row + classes - kLanes<Real>));
  int32_t label = 0;
  for (; label + 2 * kLanes<Real> <= classes; label += 2 * kLanes<Real>) {
    even = raised(even, load_real<V>(row + label));
    odd = raised(odd, load_real<V>(row + label + kLanes<Real>));
  }
  if (label + kLanes<Real> < classes) even = raised(even, load_real<V>(row + label));
  return highest_lane(raised(even, odd));
}

// Rows of fewer classes than a vector has lanes. Several go together, so that none waits.
template <class T, class Real>
TORCH_OPS_INLINE void scan_short_rows(const T* values, int64_t stride, int32_t classes,
                                      int32_t count, Real* highest) {
  constexpr int32_t kTogether = 8;
  for (int32_t first = 0; first < count; first += kTogether) {
    const T* rows[kTogether];
    Real best[kTogether];
    TORCH_OPS_UNROLL
    for (int32_t i = 0; i < kTogether; ++i) {
      rows[i] = values + smaller(first + i, count - 1) * stride;
      best[i] = -INFINITY;
    }
    for (int32_t label = 0; label < classes; ++label) {
      TORCH_OPS_UNROLL
      for (int32_t i = 0; i < kTogether; ++i)
        best[i] = raised(best[i], load_real<Real>(rows[i] + label));
    }
    std::copy_n(best, kTogether, highest + first);
  }
}

// V runs along the anchors, which are adjacent and fill one at least. Or it is a scalar.
template <class V, class T, class Real, class Bits>
TORCH_OPS_INLINE void scan_planes(const T* values, const Field& field, int32_t classes,
                                  int32_t count, Real floor, Real* highest, Bits* live_runs) {
  constexpr int32_t kStep = sizeof(V) / sizeof(Real);
  using Mask = std::conditional_t<kStep == 1, Bits, Vec<Bits>>;
  const V nothing = broadcast<V>(static_cast<Real>(-INFINITY));
  const int64_t anchor_stride = kStep == 1 ? field.anchor_stride : 1, stride = field.class_stride;
  const int32_t run = Peak::run_length(classes);
  std::fill_n(highest, count, -INFINITY);
  std::fill_n(live_runs, count, 0);
  Mask bit = Mask{} + 1;
  for (int32_t first = 0; first < classes; first += run, bit += bit) {
    const int32_t length = smaller(run, classes - first);
    for (int32_t next = 0; next < count; next += kStep) {
      const int32_t at = smaller(next, count - kStep);
      const T* const column = values + first * stride + at * anchor_stride;
      V best = nothing;
      for (int32_t i = 0; i < length; ++i) best = raised(best, load_real<V>(column + i * stride));
      store(highest + at, raised(load<V>(highest + at), best));
      store(live_runs + at, load<Mask>(live_runs + at) | (best >= floor ? bit : Mask{}));
    }
  }
}

// Appends those of the level's `anchors` that reach `lowest_raw`, with that value as their score.
template <class T>
[[gnu::flatten]] void find_peaks(const Level& level, int64_t image, Range<int32_t> anchors,
                                 int32_t classes, double lowest_raw, std::vector<Peak>& peaks) {
  using Real = RealFor<T>;
  using Bits = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;
  const Field field = level.scores;
  const auto floor = static_cast<Real>(lowest_raw);
  for (int32_t first = anchors.begin; first < anchors.end; first += kBlock) {
    const int32_t count = smaller(kBlock, anchors.end - first);
    const T* const values = static_cast<const T*>(field.data) + image * field.image_stride +
                            (first - level.span.begin) * field.anchor_stride;
    Real highest[kBlock];
    Bits live_runs[kBlock];
    if (field.class_stride == 1 && classes >= kLanes<Real>) {
      // A row is cheap to read again, so all its runs count as live.
      std::fill_n(live_runs, count, ~Bits{0});
      for (int32_t i = 0; i < count; ++i)
        highest[i] = highest_of_row(values + i * field.anchor_stride, classes);
    } else if (field.anchor_stride == 1 && count >= kLanes<Real>) {
      scan_planes<Vec<Real>>(values, field, classes, count, floor, highest, live_runs);
    } else if (field.class_stride == 1) {
      std::fill_n(live_runs, count, ~Bits{0});
      scan_short_rows(values, field.anchor_stride, classes, count, highest);
    } else {
      scan_planes<Real>(values, field, classes, count, floor, highest, live_runs);
    }
    Peak found[kBlock];
    int32_t length = 0;
    for (int32_t i = 0; i < count; length += highest[i++] >= floor)
      found[length] = {{highest[i], first + i}, static_cast<uint32_t>(live_runs[i])};
    peaks.insert(peaks.end(), found, found + length);
  }
}

}  // namespace torch_ops::postprocess::TORCH_OPS_ISA
