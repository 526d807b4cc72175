// The direct route: a bin at a time, for a few channels that share the walk over the taps.
// Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

template <Reduction kReduction, class T, class Real = RealFor<T>>
[[gnu::flatten]] void pool_directly(const Pixels& pixels, const BinGrid<Real>& grid,
                                    int64_t channels, Real* target, int64_t channel_stride,
                                    int64_t bin_stride) {
  const int64_t row_stride = pixels.row_stride, column_stride = pixels.column_stride;
  for_each_planes(static_cast<const T*>(pixels.data), pixels.channel_stride, {0, channels},
                  [&](auto planes, Range<int64_t> part) {
                    using Lanes = typename decltype(planes)::Lanes;
                    const auto read = [&](int y, int x) {
                      return planes.read(y * row_stride + x * column_stride);
                    };
                    Real* bin = target + part.begin * channel_stride;
                    for (int row = 0; row < grid.height; ++row) {
                      const Taps<Real> y_taps = taps_of(grid, grid.rows[row]);
                      for (int column = 0; column < grid.width; ++column, bin += bin_stride) {
                        planes.write(
                            bin, channel_stride, part.size(),
                            reduce_bin<kReduction, Lanes, 2>(
                                y_taps, y_taps.taps, taps_of(grid, grid.columns[column]), read));
                      }
                    }
                  });
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
