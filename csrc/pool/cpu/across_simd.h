// The route across boxes, for those of a few pixels and channels. Each lane holds a box, and there
// are no tables and no branch that depends on one. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// One bin's taps along one axis, in each lane. A weight of 0 marks a place that a lane leaves out.
template <class Real>
struct LaneTaps {
  int count;
  Vec<Real> weights[kMostLaneTaps];
  Vec<int32_t, kLanes<Real>> offsets[kMostLaneTaps];
};

// AverageSampler and PixelSampler in every lane, with the same roundings. Pixels are held as Reals.
template <class Real>
class LaneSampler {
 public:
  using V = Vec<Real>;

  // LaneLimits must admit every lane.
  TORCH_OPS_INLINE LaneSampler(Sampling sampling, V from, V to, int bins, int pixels,
                               int64_t stride)
      : averages_(sampling.method == Method::kAverage),
        size_(pixels),
        stride_(static_cast<int32_t>(stride)) {
    const V one = broadcast<V>(Real{1});
    if (!averages_) {
      start_ = round(from);
      bin_ = higher(round(to) - start_ + 1, one) / static_cast<Real>(bins);
      return;
    }
    const Real offset = sampling.aligned ? 0.5 : 0;
    start_ = from - offset;
    const V length = to - offset - start_;
    bin_ = (sampling.aligned ? length : higher(length, one)) / static_cast<Real>(bins);
    samples_ = sampling.ratio == 0 ? ceil(bin_) : broadcast<V>(static_cast<Real>(sampling.ratio));
    most_samples_ = highest(samples_);
  }

  [[gnu::noinline]] void list(int bin, LaneTaps<Real>& taps) const {
    V pixels[kMostLaneTaps];
    taps.count = averages_ ? list_samples(bin, pixels, taps.weights)
                           : list_pixels(bin, pixels, taps.weights);
    for (int i = 0; i < taps.count; ++i) {
      using Offsets = Vec<int32_t, kLanes<Real>>;
      taps.offsets[i] = __builtin_convertvector(cut(pixels[i], size_ - 1), Offsets) * stride_;
    }
  }

 private:
  TORCH_OPS_INLINE int list_pixels(Real bin, V* pixels, V* weights) const {
    const V begin = cut(floor(bin * bin_) + start_, size_);
    const V end = cut(ceil((bin + 1) * bin_) + start_, size_);
    const int count = highest(end - begin);
    for (int i = 0; i < count; ++i) {
      pixels[i] = begin + static_cast<Real>(i);
      weights[i] = pixels[i] < end ? 1 : V{};
    }
    return count;
  }

  // Each sample adds to two places, which are up to two further on than the last sample's.
  TORCH_OPS_INLINE int list_samples(Real bin, V* pixels, V* weights) const {
    const V origin = start_ + bin * bin_, divisor = higher(samples_, V{} + 1);
    V place{}, current{};
    int count = 0;
    for (int i = 0; i < most_samples_; ++i) {
      const V index = broadcast<V>(static_cast<Real>(i));
      const V position = origin + (index + Real{0.5}) * bin_ / divisor;
      const V inside = cut(position, size_ - 1), pixel = floor(inside), fraction = inside - pixel;
      const V wanted = index < samples_ ? 1 : V{};
      const V counts = position < -1 ? V{} : position > size_ ? V{} : wanted;
      if (i > 0) place += lower(pixel - current, V{} + 2) * wanted;
      current = pixel;
      for (; count < smaller(2 * i + 2, kMostLaneTaps); ++count)
        pixels[count] = weights[count] = V{};
      const V near = (1 - fraction) * counts, far = fraction * counts;
      V step = -place;
      for (int k = 0; k < count; ++k, step += 1) {
        const V weight = step == 0 ? near : step == 1 ? far : V{};
        pixels[k] = weight > 0 ? pixel + step : pixels[k];
        weights[k] += weight;
      }
    }
    count = smaller(count, highest(place) + 2);
    const V share = 1 / divisor;
    for (int k = 0; k < count; ++k) weights[k] *= share;
    return count;
  }

  static TORCH_OPS_INLINE V higher(V a, V b) { return a > b ? a : b; }
  static TORCH_OPS_INLINE V lower(V a, V b) { return a < b ? a : b; }
  static TORCH_OPS_INLINE V cut(V value, Real top) { return lower(higher(value, V{}), V{} + top); }

  static TORCH_OPS_INLINE int highest(V values) {
    Real top = 0;
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kLanes<Real>; ++lane) top = larger(top, values[lane]);
    return static_cast<int>(top);
  }

  static TORCH_OPS_INLINE V truncate(V value) {
    return __builtin_convertvector(__builtin_convertvector(value, Vec<int32_t, kLanes<Real>>), V);
  }
  static TORCH_OPS_INLINE V floor(V value) {
    const V whole = truncate(value);
    return whole > value ? whole - 1 : whole;
  }
  static TORCH_OPS_INLINE V ceil(V value) { return -floor(-value); }
  // Halves go away from 0.
  static TORCH_OPS_INLINE V round(V value) {
    const V whole = truncate(value);
    return whole + truncate(2 * (value - whole));
  }

  const bool averages_;
  const Real size_;
  const int32_t stride_;
  int most_samples_ = 0;
  V start_, bin_, samples_{};
};

// Where each lane's box reads, from a task's first channel, and where its bins go.
template <class Real>
struct LaneBoxes {
  const void* images[kLanes<Real>];
  int64_t outputs[kLanes<Real>];  // the index of the first
};

template <class Real, class Value, size_t... kLane>
TORCH_OPS_INLINE Vec<Real> from_lanes(Value value, std::index_sequence<kLane...>) {
  return Vec<Real>{value(kLane)...};
}

template <class Real, class Value>
TORCH_OPS_INLINE Vec<Real> from_lanes(Value value) {
  return from_lanes<Real>(value, std::make_index_sequence<kLanes<Real>>{});
}

// One bin of every lane's box, through `channels` channels.
template <Reduction kReduction, class T, class Real = RealFor<T>>
[[gnu::flatten]] void pool_across(const Params& params, const LaneBoxes<Real>& boxes,
                                  const LaneTaps<Real>& rows, const LaneTaps<Real>& columns,
                                  int64_t channels, int64_t bin) {
  using V = Vec<Real>;
  using Out = std::conditional_t<sizeof(T) == 1, float, T>;
  constexpr int kWidth = kLanes<Real>;
  const T* pixels[kMostLaneTaps * kMostLaneTaps][kWidth];
  auto pixel = pixels;
  for (int x = 0; x < columns.count; ++x) {
    for (int y = 0; y < rows.count; ++y, ++pixel) {
      const auto offsets = rows.offsets[y] + columns.offsets[x];
      using Addresses = Vec<uintptr_t, kWidth>;
      Addresses addresses;
      __builtin_memcpy(&addresses, boxes.images, sizeof addresses);
      addresses += __builtin_convertvector(offsets, Addresses) * sizeof(T);
      __builtin_memcpy(pixel, &addresses, sizeof addresses);
    }
  }

  const V empty = broadcast<V>(initial_value<kReduction, Real>(false));
  V initial = empty;
  if constexpr (kReduction == Reduction::kMax) {
    const bool has_pixels = rows.count > 0 && columns.count > 0;
    initial = (has_pixels ? rows.weights[0] * columns.weights[0] : V{}) > 0 ? empty : V{};
  }
  const int64_t channel_stride = params.levels[0].channel_stride;
  Out* target = static_cast<Out*>(params.output.data) + bin * params.output.bin_stride;
  for (int64_t channel = 0; channel < channels; ++channel) {
    V total = initial;
    pixel = pixels;
    for (int x = 0; x < columns.count; ++x) {
      V column = initial;
      for (int y = 0; y < rows.count; ++y, ++pixel) {
        const V value = from_lanes<Real>(
            [&](int lane) { return load_real<Real>((*pixel)[lane] + channel * channel_stride); });
        column = rows.weights[y] > 0 ? fold<kReduction>(column, rows.weights[y], value) : column;
      }
      total = columns.weights[x] > 0 ? fold<kReduction>(total, columns.weights[x], column) : total;
    }
    Out values[kWidth];
    store_real(values, total);
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) target[boxes.outputs[lane]] = values[lane];
    target += params.output.channel_stride;
  }
}

// Pools those of the task's boxes that fit a lane, and calls leave(position) for the others.
template <class Real, class Kernel, class Leave>
[[gnu::flatten]] void pool_task_across(const Params& params, const Regions<Real>& regions,
                                       const Task& task, Kernel kernel, Leave leave) {
  using V = Vec<Real>;
  constexpr int kWidth = kLanes<Real>;
  const FeatureMap& map = params.levels[0];
  const int64_t element_bytes = bytes_of(params.dtype);
  const int height = params.output.height, width = params.output.width;
  const LaneLimits<Real> limits(params);
  for (int64_t next = task.boxes.begin; next < task.boxes.end;) {
    const PlacedRegion<Real>* taken[kWidth];
    int count = 0;
    for (; count < kWidth && next < task.boxes.end; ++next) {
      if (limits.admit(regions[next])) {
        taken[count++] = &regions[next];
      } else {
        leave(next);
      }
    }
    if (count == 0) return;
    std::fill(taken + count, taken + kWidth, taken[0]);

    LaneBoxes<Real> boxes;
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      const PlacedRegion<Real>& region = *taken[lane];
      boxes.images[lane] = pixels_of(map, element_bytes, region.image, task.channels.begin).data;
      boxes.outputs[lane] = params.output.index(region.row, task.channels.begin, 0);
    }
    Upright<V> corners;
    TORCH_OPS_UNROLL
    for (int i = 0; i < 4; ++i)
      corners[i] = from_lanes<Real>([&](int lane) { return taken[lane]->box[i]; });
    const LaneSampler<Real> along_y(params.sampling, corners.low[kY], corners.high[kY], height,
                                    map.height, map.row_stride);
    const LaneSampler<Real> along_x(params.sampling, corners.low[kX], corners.high[kX], width,
                                    map.width, map.column_stride);
    LaneTaps<Real> rows, columns[kMostLaneColumns];
    for (int column = 0; column < width; ++column) along_x.list(column, columns[column]);
    for (int row = task.rows.begin; row < task.rows.end; ++row) {
      along_y.list(row, rows);
      for (int column = 0; column < width; ++column) {
        kernel(params, boxes, rows, columns[column], task.channels.size(),
               int64_t{row} * width + column);
      }
    }
  }
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
