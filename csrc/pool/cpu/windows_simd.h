// Fills the map of windows. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

using namespace simd::TORCH_OPS_ISA;

// Of at least a vector's worth of consecutive elements, whatever axes those run along. Returns
// whether any maximum is -0.
template <class T>
bool fill_windows(const FeatureMap& map, Range<int64_t> elements, void* windows) {
  using V = Vec<RealFor<T>>;
  using Bits = decltype(V{} == V{});
  constexpr int kWidth = kLanes<RealFor<T>>;
  const int64_t down = map.row_stride, right = map.column_stride;
  const T* const source = static_cast<const T*>(map.data);
  Bits signs_of_zeros{};
  for (int64_t next = elements.begin; next < elements.end; next += kWidth) {
    const int64_t at = smaller(next, elements.end - kWidth);
    const auto column = [&](const T* top) {
      return maximum(load_real<V>(top + down), load_real<V>(top));
    };
    const V largest = maximum(column(source + at + right), column(source + at));
    signs_of_zeros |= (largest == 0) & (Bits)largest;
    store_real(static_cast<T*>(windows) + at, largest);
  }
  bool found = false;
  for (int lane = 0; lane < kWidth; ++lane) found |= signs_of_zeros[lane] != 0;
  return found;
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
