// The route across boxes, for those of a few pixels and channels. Each lane holds a box, and there
// are no tables and no branch that depends on one. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// One bin's taps along one axis, in each lane. A weight of 0 marks a place that a lane leaves out.
template <class Real>
struct LaneTaps {
  int count;
  bool is_run;  // the places are consecutive elements in memory, in every lane
  Vec<Real>* weights;
  Vec<int32_t, kLanes<Real>>* offsets;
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
    most_samples_ = static_cast<int>(highest(samples_));
  }

  [[gnu::noinline]] void list(int bin, LaneTaps<Real>& taps) const {
    V pixels[kMostLaneTaps];
    taps.count = averages_ ? list_samples(bin, pixels, taps.weights)
                           : list_pixels(bin, pixels, taps.weights);
    V gaps{};
    for (int i = 0; i < taps.count; ++i) {
      using Offsets = Vec<int32_t, kLanes<Real>>;
      taps.offsets[i] = __builtin_convertvector(cut(pixels[i], size_ - 1), Offsets) * stride_;
      gaps += pixels[i] == pixels[0] + static_cast<Real>(i) ? V{} : taps.weights[i];
    }
    taps.is_run = stride_ == 1 && taps.count > 1 && !(highest(gaps) > 0);
  }

 private:
  TORCH_OPS_INLINE int list_pixels(Real bin, V* pixels, V* weights) const {
    const V begin = cut(floor(bin * bin_) + start_, size_);
    const V end = cut(ceil((bin + 1) * bin_) + start_, size_);
    const auto count = static_cast<int>(highest(end - begin));
    for (int i = 0; i < count; ++i) {
      const V pixel = begin + static_cast<Real>(i);
      pixels[i] = lower(pixel, end - 1);
      weights[i] = pixel < end ? 1 : V{};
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
      for (; count < smaller(2 * i + 2, kMostAverageLaneTaps); ++count)
        pixels[count] = weights[count] = V{};
      const V near = (1 - fraction) * counts, far = fraction * counts;
      V step = -place;
      for (int k = 0; k < count; ++k, step += 1) {
        const V weight = step == 0 ? near : step == 1 ? far : V{};
        pixels[k] = weight > 0 ? pixel + step : pixels[k];
        weights[k] += weight;
      }
    }
    count = smaller(count, static_cast<int>(highest(place)) + 2);
    const V share = 1 / divisor;
    for (int k = 0; k < count; ++k) weights[k] *= share;
    return count;
  }

  static TORCH_OPS_INLINE V higher(V a, V b) { return a > b ? a : b; }
  static TORCH_OPS_INLINE V lower(V a, V b) { return a < b ? a : b; }
  static TORCH_OPS_INLINE V cut(V value, Real top) { return lower(higher(value, V{}), V{} + top); }

  static TORCH_OPS_INLINE Real highest(V values) {
    Real top = 0;
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kLanes<Real>; ++lane) top = larger(top, values[lane]);
    return top;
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
  bool can_overread;              // in every lane
};

template <class Real, class Value, size_t... kLane>
TORCH_OPS_INLINE Vec<Real> from_lanes(Value value, std::index_sequence<kLane...>) {
  return Vec<Real>{value(kLane)...};
}

template <class Real, class Value>
TORCH_OPS_INLINE Vec<Real> from_lanes(Value value) {
  return from_lanes<Real>(value, std::make_index_sequence<kLanes<Real>>{});
}

// A vector of 16-byte pieces, from lane `first` and each kPieceLanes-th after it.
template <class Real, int kCount = kLanes<Real>, class Address, size_t... kLane>
TORCH_OPS_INLINE Vec<Real, kCount> gather_pieces(Address address, int first,
                                                 std::index_sequence<kLane...>) {
  if constexpr (kCount == kPieceLanes<Real>) {
    return load<Vec<Real, kCount>>(address(first));
  } else {
    constexpr auto kHalf = std::make_index_sequence<kCount / 2>{};
    return __builtin_shufflevector(
        gather_pieces<Real, kCount / 2>(address, first, kHalf),
        gather_pieces<Real, kCount / 2>(address, first + kCount / 2, kHalf), kLane...);
  }
}

// One bin of one channel. With kAtOnce above 1, that many neighbouring columns are read together.
template <Reduction kReduction, int kAtOnce, class T, class Real = RealFor<T>>
TORCH_OPS_INLINE Vec<Real> reduce_across(const T* const* planes, const LaneTaps<Real>& rows,
                                         const LaneTaps<Real>& columns, Vec<Real> initial) {
  using V = Vec<Real>;
  V total = initial;
  for (int x = 0; x < columns.count; x += kAtOnce) {
    V sums[kAtOnce];
    TORCH_OPS_UNROLL
    for (int i = 0; i < kAtOnce; ++i) sums[i] = initial;
    for (int y = 0; y < rows.count; ++y) {
      uint32_t offsets[kLanes<Real>];
      store(offsets, rows.offsets[y] + (kAtOnce > 1 ? columns.offsets[0] + x : columns.offsets[x]));
      const auto address = [&](int lane) { return planes[lane] + offsets[lane]; };
      V values[kAtOnce];
      if constexpr (kAtOnce == 1) {
        values[0] = from_lanes<Real>([&](int lane) { return load_real<Real>(address(lane)); });
      } else {
        TORCH_OPS_UNROLL
        for (int i = 0; i < kAtOnce; ++i)
          values[i] = gather_pieces<Real>(address, i, std::make_index_sequence<kLanes<Real>>{});
        transpose_pieces<Real>(values);
      }
      const V weight = rows.weights[y];
      TORCH_OPS_UNROLL
      for (int i = 0; i < kAtOnce; ++i)
        sums[i] = weight > 0 ? fold<kReduction>(sums[i], weight, values[i]) : sums[i];
    }
    TORCH_OPS_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const V weight = x + i < columns.count ? columns.weights[x + i] : V{};
      total = weight > 0 ? fold<kReduction>(total, weight, sums[i]) : total;
    }
  }
  return total;
}

// One bin of every lane's box, through `channels` channels.
template <Reduction kReduction, class T, class Real = RealFor<T>>
[[gnu::flatten]] void pool_across(const Params& params, const LaneBoxes<Real>& boxes,
                                  const LaneTaps<Real>& rows, const LaneTaps<Real>& columns,
                                  int64_t channels, int64_t bin) {
  using V = Vec<Real>;
  using Out = std::conditional_t<sizeof(T) == 1, float, T>;
  constexpr int kWidth = kLanes<Real>;
  V initial = broadcast<V>(initial_value<kReduction, Real>(false));
  if constexpr (kReduction == Reduction::kMax) {
    const bool has_pixels = rows.count > 0 && columns.count > 0;
    initial = (has_pixels ? rows.weights[0] * columns.weights[0] : V{}) > 0 ? initial : V{};
  }
  const T* planes[kWidth];
  __builtin_memcpy(planes, boxes.images, sizeof planes);
  Out* target = static_cast<Out*>(params.output.data) + bin * params.output.bin_stride;
  for (int64_t channel = 0; channel < channels; ++channel) {
    constexpr int kAtOnce = std::is_same_v<T, float> ? kPieceLanes<Real> : 1;
    Out values[kWidth];
    store_real(values, kAtOnce > 1 && columns.is_run && boxes.can_overread
                           ? reduce_across<kReduction, kAtOnce>(planes, rows, columns, initial)
                           : reduce_across<kReduction, 1>(planes, rows, columns, initial));
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      target[boxes.outputs[lane]] = values[lane];
      planes[lane] += params.levels[0].channel_stride;
    }
    target += params.output.channel_stride;
  }
}

// Pools those of the task's boxes that fit a lane, and calls leave(position) for the others.
template <class Real, class Kernel, class Leave>
[[gnu::flatten]] void pool_task_across(const Params& params, const Regions<Real>& regions,
                                       const Task& task, Workspace<Real>& workspace, Kernel kernel,
                                       Leave leave) {
  using V = Vec<Real>;
  constexpr int kWidth = kLanes<Real>;
  const FeatureMap& map = params.levels[0];
  const int64_t element_bytes = bytes_of(params.dtype);
  const int height = params.output.height, width = params.output.width;
  const LaneLimits<Real> limits(params);
  const int room = most_lane_taps(params);
  const int places = (width + 1) * room;
  V* const weights =
      reinterpret_cast<V*>(workspace.lanes.template reserve<Real>(2 * places * kWidth));
  const auto offsets = reinterpret_cast<Vec<int32_t, kWidth>*>(weights + places);
  LaneTaps<Real> rows{0, false, weights, offsets}, columns[kMostLaneColumns];
  for (int i = 1; i <= width; ++i)
    columns[i - 1] = {0, false, weights + i * room, offsets + i * room};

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
    boxes.can_overread = true;
    TORCH_OPS_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      const PlacedRegion<Real>& region = *taken[lane];
      boxes.images[lane] = pixels_of(map, element_bytes, region.image, task.channels.begin).data;
      boxes.can_overread &= limits.can_overread(region);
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
