// The routes by lines. A box is reduced along y, which leaves one line per channel and output row,
// and then along x, with a vector holding the same column of several lines. So few channels still
// fill vectors. Compiled once per instruction set.

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class Real>
class Lines {
 public:
  Lines(const Params& params, const Kernels<Real>& kernels, const Output<Real>& output,
        Workspace<Real>& workspace)
      : params_(params), kernels_(kernels), output_(output), workspace_(workspace) {}

  void pool(const BoxRun& run, size_t box, const Patch& patch) {
    const GroupPlan<Real>& plan = workspace_.plan;
    const Range<size_t> own_columns = plan.boxes[box].columns;
    const Shape line = shape(run.route, own_columns.size());
    const int64_t bin_count = params_.output.width;
    constexpr int64_t kBlockValues = 8192 / sizeof(Real), kMostLines = 256;
    const int64_t fitting = kBlockValues / larger(line.width, bin_count * line.channels);
    const int64_t most_lines = round_up(clamped(fitting, line.fewest, kMostLines), kWidth);
    const int row_step = static_cast<int>(smaller<int64_t>(most_lines, patch.rows.size()));
    int64_t planes = line.channels > 1 ? 1 : most_lines / row_step;
    if (planes > 4) planes = planes / 4 * 4;
    const int64_t capacity =
        round_up(smaller(planes, patch.channels.size() / line.channels) * row_step, kWidth);
    const int64_t plane_rows = line.channels > 1 ? capacity : row_step;

    // lines is [line][column], columns is [column][line], bins is [bin][line], tile is [line][bin]
    Real* const lines = workspace_.lines.template reserve<Real>(capacity * line.width);
    Real* const columns = workspace_.columns.template reserve<Real>(capacity * line.width);
    Real* const bins = workspace_.bins.template reserve<Real>(capacity * line.channels * bin_count);
    Real* const tile = workspace_.tile.template reserve<Real>(
        (capacity * line.channels + kWidth * plane_rows) * bin_count);
    prefetcher_ = output_.prefetcher(patch);
    Sweep pixels{};
    pixels.outer_indices = plan.columns.data() + own_columns.begin;
    pixels.outer_count = own_columns.size();
    pixels.outer_stride = run.map->column_stride;
    pixels.inner_stride = run.route == Route::kPacked ? kWidth : run.map->channel_stride;
    pixels.tap_stride = run.map->row_stride;
    for_each_part(patch.channels, planes * line.channels, [&](Range<int64_t> channels) {
      pixels.source = pixels_of(*run.map, kernels_.element_bytes, run.image, channels.begin).data;
      pixels.inner_count = channels.size();
      for_each_part(patch.rows, row_step, [&](Range<int> rows) {
        const BinGrid<Real> grid = plan.tables.grid(box, rows);
        const int64_t used = channels.size() / line.channels * rows.size();
        const int64_t padded = round_up(used, kWidth), lanes = padded * line.channels;
        if (kernels_.takes_pairs) std::fill_n(bins, lanes * bin_count, -INFINITY);
        for (int pass = 0, passes = passes_over(grid); pass < passes; ++pass) {
          fill_columns(run.route, grid, pass, pixels, line, used, lines, columns);
          reduce_along_x(grid, columns, lanes, bins);
        }
        transpose(bins, lanes, bin_count, lanes, tile, bin_count);
        output_.write({patch.box, channels, rows}, tile,
                      (line.channels > 1 ? padded : rows.size()) * bin_count, false);
      });
    });
  }

 private:
  static constexpr int64_t kWidth = kLanes<Real>;

  // How a route lays out lines. A line is one output row of `channels` channels, reduced along y.
  struct Shape {
    int64_t channels, width, fewest;
  };

  TORCH_OPS_INLINE Shape shape(Route route, int64_t columns) const {
    constexpr int64_t kFewestLines = 32;
    if (route == Route::kScalar) return {1, columns, kFewestLines};
    if (route == Route::kPlanar) return {1, columns * kWidth, kFewestLines};
    return {params_.channels, columns * kWidth * params_.channels, 1};
  }

  TORCH_OPS_INLINE int passes_over(const BinGrid<Real>& grid) const {
    int passes = 1;
    for (int row = 0; kernels_.takes_pairs && row < grid.height; ++row)
      passes = larger(passes, grid.rows[row].count / 2 + grid.rows[row].includes_zero);
    return passes;
  }

  // Reduces `used` lines along y. Unused lanes get zeros, since left-over bits could be subnormal,
  // which is slow.
  TORCH_OPS_INLINE void fill_columns(Route route, const BinGrid<Real>& grid, int pass,
                                     Sweep& pixels, Shape line, int64_t used, Real* lines,
                                     Real* columns) {
    const int64_t padded = round_up(used, kWidth);
    if (route == Route::kScalar) {
      if (used < padded && pass == 0) std::fill_n(columns, padded * line.width, 0);
      pixels.target_outer_stride = padded;
      pixels.target_inner_stride = grid.height;
      return reduce_along_y(kernels_.scalars_along_y, grid, pass, pixels, columns, 1);
    }
    if (pass == 0) std::fill(lines + used * line.width, lines + padded * line.width, 0);
    pixels.target_outer_stride = kWidth * line.channels;
    pixels.target_inner_stride = route == Route::kPacked ? kWidth : grid.height * line.width;
    reduce_along_y(kernels_.along_y, grid, pass, pixels, lines, line.width);
    transpose(lines, line.width, padded, line.width, columns, padded);
  }

  template <class Reduce>
  TORCH_OPS_INLINE void reduce_along_y(Reduce reduce, const BinGrid<Real>& grid, int pass,
                                       const Sweep& pixels, Real* target, int64_t row_stride) {
    for (int row = 0; row < grid.height; ++row, target += row_stride) {
      Taps<Real> bin = taps_of(grid, grid.rows[row]);
      if (kernels_.takes_pairs) {
        // A bin that has run out of samples gives its 0, or else repeats its last one.
        const bool gives_zero = 2 * pass >= bin.count && bin.includes_zero;
        if (!gives_zero) bin.taps += smaller(2 * pass, bin.count - 2);
        bin.count = gives_zero ? 0 : 2;
      }
      reduce(pixels, bin, target, prefetcher_);
    }
  }

  TORCH_OPS_INLINE void reduce_along_x(const BinGrid<Real>& grid, const Real* columns,
                                       int64_t lanes, Real* target) {
    constexpr int32_t kFirst = 0;
    Sweep sweep{};
    sweep.source = columns;
    sweep.outer_indices = &kFirst;
    sweep.outer_count = 1;
    sweep.inner_count = lanes / kWidth;
    sweep.tap_stride = lanes;
    for (int bin = 0; bin < grid.width; ++bin, target += lanes)
      kernels_.along_x(sweep, taps_of(grid, grid.columns[bin]), target, prefetcher_);
  }

  const Params& params_;
  const Kernels<Real>& kernels_;
  const Output<Real>& output_;
  Workspace<Real>& workspace_;
  Prefetcher prefetcher_;
};

}  // namespace torch_ops::pool::TORCH_OPS_ISA
