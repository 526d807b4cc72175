// Reads one pixel of a few channels, whatever the map's strides. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

// Lanes past the `present` channels read the last again.
template <class T, size_t... kLane>
class Planes {
 public:
  using Real = RealFor<T>;
  using Lanes = std::conditional_t<sizeof...(kLane) == 1, Real, Vec<Real, kPieceLanes<Real>>>;

  TORCH_OPS_INLINE Planes(const T* first, int64_t stride, int64_t present,
                          std::index_sequence<kLane...>)
      : planes_{first + smaller<int64_t>(kLane, present - 1) * stride...} {}

  TORCH_OPS_INLINE Lanes read(int64_t offset) const {
    return Lanes{load_real<Real>(planes_[kLane] + offset)...};
  }

  static TORCH_OPS_INLINE void write(Real* target, int64_t stride, int64_t present, Lanes lanes) {
    Real values[sizeof...(kLane)];
    store(values, lanes);
    ((target[smaller<int64_t>(kLane, present - 1) * stride] = values[kLane]), ...);
  }

 private:
  const T* planes_[sizeof...(kLane)];
};

// Calls visit(planes, part) for each few of the channels. `image` points at channel 0.
template <class T, class Visit>
TORCH_OPS_INLINE void for_each_planes(const T* image, int64_t stride, Range<int64_t> channels,
                                      Visit visit) {
  constexpr int64_t kCount = kPieceLanes<RealFor<T>>;
  for (int64_t first = channels.begin; first < channels.end; first += kCount) {
    const Range<int64_t> part{first, smaller(first + kCount, channels.end)};
    const T* const plane = image + first * stride;
    if (part.size() == 1) {
      visit(Planes(plane, stride, 1, std::index_sequence<0>{}), part);
    } else {
      visit(Planes(plane, stride, part.size(), std::make_index_sequence<kCount>{}), part);
    }
  }
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
