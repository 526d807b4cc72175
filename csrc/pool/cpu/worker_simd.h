// The traversal that every method shares. Each box is reduced along y, which leaves one line per
// channel and output row, and then along x, with a vector holding the same column of several lines.
// Compiled once per instruction set.

// clang-format off
#include "pool/cpu/reduce_simd.h"
#include "pool/cpu/output_simd.h"
#include "pool/cpu/planes_simd.h"
#include "pool/cpu/staging_simd.h"
// clang-format on

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class T, Reduction kReduction>
class Worker {
 public:
  using Real = RealFor<T>;

  Worker(const Params& params, Workspace<Real>& workspace)
      : params_(params),
        workspace_(workspace),
        plan_(workspace.plan),
        output_(make_output<Real>(params, workspace.spare)) {}

  // The workspace must hold the plan of the task's boxes.
  void run(const Task& task) {
    for (const BoxRun& run : plan_.runs) {
      for_each_part(task.channels, run.slab_channels, [&](Range<int64_t> channels) {
        // With no channel to spare on either side, the last vector overlaps the one before it.
        if (run.route == Route::kInterleaved &&
            round_up(channels.size(), kWidth) > params_.channels) {
          const int64_t rest = channels.end - channels.size() % kWidth;
          pool_run(run, {channels.begin, rest}, task.rows);
          channels.begin = rest;
        }
        pool_run(run, channels, task.rows);
      });
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int64_t kWidth = kLanes<Real>;
  static constexpr bool kPairs = kReduction == Reduction::kPairMax;
  // kPairMax is not separable as a whole, but each row of samples is: it makes a pass per row.
  static constexpr Reduction kAlongY = kPairs ? Reduction::kSum : kReduction;

  void pool_run(const BoxRun& run, Range<int64_t> channels, Range<int> rows) {
    const FeatureMap& map = *run.map;
    const BoxPlan* const begin = plan_.boxes.data() + run.boxes.begin;
    const BoxPlan* const end = plan_.boxes.data() + run.boxes.end;
    if (run.route == Route::kFill) {
      for (auto box = begin; box < end; ++box) {
        output_->fill({box->row, channels, rows}, filler<Real>(box->kind));
      }
      return;
    }

    const T* image = static_cast<const T*>(map.data) + run.image * map.image_stride;
    if (run.route == Route::kDirect) {
      for (auto box = begin; box < end; ++box)
        pool_directly(*box, map, image, {box->row, channels, rows});
      return;
    }

    Sweep<T> pixels{};
    pixels.source = image;
    pixels.outer_stride = map.column_stride;
    pixels.inner_stride = map.channel_stride;
    pixels.tap_stride = map.row_stride;
    pixels.pixel_mask = -1;
    if (run.route == Route::kPlanar || run.route == Route::kPacked || run.route == Route::kScalar) {
      for (auto box = begin; box < end; ++box) {
        pool_by_lines(*box, image, pixels, run.route, {box->row, channels, rows});
      }
      return;
    }

    if (run.route == Route::kInterleaved) {
      // Whole vectors of channels, starting early if they would pass the last channel.
      const int64_t first =
          smaller(channels.begin, params_.channels - round_up(channels.size(), kWidth));
      pixels.source += first;
      for (auto box = begin; box < end; ++box)
        pool_by_channels(*box, pixels, channels.begin - first, {box->row, channels, rows});
      return;
    }

    StagedRows<T> staged(workspace_, run, image + channels.begin * map.channel_stride,
                         channels.size());
    Sweep<Real> ring = staged.sweep();
    for (auto box = begin; box < end; ++box) {
      const Tap<Real>* taps = plan_.taps.data();
      staged.require(taps + plan_.bins[box->first_y_bin + rows.begin].first,
                     taps + plan_.bins[box->first_y_bin + rows.end].first);
      pool_by_channels(*box, ring, 0, {box->row, channels, rows});
    }
  }

  [[gnu::flatten]] void pool_directly(const BoxPlan& box, const FeatureMap& map, const T* image,
                                      const Patch& patch) {
    const int64_t bins = int64_t{patch.rows.size()} * params_.output.width;
    Real* const tile =
        workspace_.tile.template reserve<Real>((patch.channels.size() + kWidth) * bins);
    // A few channels share the walk over the taps.
    for_each_planes(image, map.channel_stride, patch.channels,
                    [&](auto planes, Range<int64_t> part) {
                      pool_planes(box, map, planes, patch.rows,
                                  tile + (part.begin - patch.channels.begin) * bins);
                    });
    output_->write(patch, tile, bins, false);
  }

  // `target` is [lane][bin]. Lanes past the last channel repeat it.
  template <size_t... kLane>
  TORCH_OPS_INLINE void pool_planes(const BoxPlan& box, const FeatureMap& map,
                                    Planes<T, kLane...> planes, Range<int> rows,
                                    Real* target) const {
    using Lanes = typename Planes<T, kLane...>::Lanes;
    const int64_t row_stride = map.row_stride, column_stride = map.column_stride;
    const auto read = [&](int y, int x) { return planes.read(y * row_stride + x * column_stride); };
    const int64_t bins = int64_t{rows.size()} * params_.output.width;
    for (int row = rows.begin; row < rows.end; ++row) {
      const Taps<Real> y_taps = taps_of(box.first_y_bin + row);
      for (int column = 0; column < params_.output.width; ++column, ++target) {
        Real values[sizeof...(kLane)];
        store(values, reduce_bin<kReduction, Lanes, 2>(y_taps, y_taps.taps,
                                                       taps_of(box.first_x_bin + column), read));
        ((target[kLane * bins] = values[kLane]), ...);
      }
    }
  }

  // Vectors run along channels. `pixels` starts `lead` channels before the patch. It is changed in
  // place, since copying a struct that was just written waits for all earlier stores.
  template <class Source>
  void pool_by_channels(const BoxPlan& box, Sweep<Source>& pixels, int64_t lead,
                        const Patch& patch) {
    const int64_t channels = round_up(patch.channels.size(), kWidth),
                  column_count = box.columns.size();
    const int64_t line_size = column_count * channels, row_size = params_.output.width * channels;
    const int tile_rows =
        rows_within(params_.output.channels_last ? 8192 : 32768, row_size, patch.rows.size());
    const int line_rows = rows_within(16384, line_size, tile_rows);
    Real* const tile =
        workspace_.tile.template reserve<Real>(tile_rows * row_size + kWidth * channels);
    prefetcher_ = output_->prefetcher(patch);
    Real* const lines = workspace_.lines.template reserve<Real>(line_rows * line_size);

    // lines is [row][column][channel], tile is [row][bin][channel]
    pixels.outer_indices = plan_.columns.data() + box.columns.begin;
    pixels.outer_count = column_count;
    pixels.inner_count = channels / kWidth;
    pixels.target_outer_stride = channels;
    Sweep<Real> columns = line_sweep(lines, channels);
    columns.outer_stride = line_size;
    columns.target_outer_stride = row_size;

    for_each_part(patch.rows, tile_rows, [&](Range<int> rows) {
      Real* const in_place = output_->as_tile({patch.box, patch.channels, rows}, channels);
      for_each_part(rows, line_rows, [&](Range<int> part) {
        Real* const bins = (in_place ? in_place : tile) + (part.begin - rows.begin) * row_size;
        columns.outer_count = part.size();
        for_each_pass(box, part, bins, part.size() * row_size, [&](int pass) {
          reduce_along_y<V, true>(box, part, pass, pixels, lines, line_size);
          reduce_along_x(box, columns, bins, channels);
        });
      });
      if (in_place) return;
      output_->write({patch.box, patch.channels, rows}, tile + lead, channels, true);
    });
  }

  // How a route lays out lines. A line is one output row of `channels` channels, reduced along y.
  struct LineShape {
    int64_t channels, width, fewest;
  };

  TORCH_OPS_INLINE LineShape line_shape(Route route, const BoxPlan& box) const {
    constexpr int64_t kFewestLines = 32;
    const int64_t columns = box.columns.size();
    if (route == Route::kScalar) return {1, columns, kFewestLines};
    if (route == Route::kPlanar) return {1, columns * kWidth, kFewestLines};
    return {params_.channels, columns * kWidth * params_.channels, 1};
  }

  // Vectors run along lines, so few channels still fill them.
  void pool_by_lines(const BoxPlan& box, const T* image, Sweep<T>& pixels, Route route,
                     const Patch& patch) {
    const LineShape line = line_shape(route, box);
    const int64_t bin_count = params_.output.width;
    const int64_t fitting =
        rows_within(8192, larger(line.width, bin_count * line.channels), INT_MAX);
    const int64_t most_lines = round_up(larger(fitting, line.fewest), kWidth);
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
    prefetcher_ = output_->prefetcher(patch);
    pixels.outer_indices = plan_.columns.data() + box.columns.begin;
    pixels.outer_count = box.columns.size();
    for_each_part(patch.channels, planes * line.channels, [&](Range<int64_t> channels) {
      pixels.source = image + channels.begin * pixels.inner_stride;
      pixels.inner_count = channels.size();
      for_each_part(patch.rows, row_step, [&](Range<int> rows) {
        const int64_t used = channels.size() / line.channels * rows.size();
        const int64_t padded = round_up(used, kWidth), lanes = padded * line.channels;
        for_each_pass(box, rows, bins, lanes * bin_count, [&](int pass) {
          fill_columns(route, box, rows, pass, pixels, line, used, lines, columns);
          reduce_along_x(box, line_sweep(columns, lanes), bins, lanes);
        });
        transpose(bins, lanes, bin_count, lanes, tile, bin_count);
        output_->write({patch.box, channels, rows}, tile,
                       (line.channels > 1 ? padded : rows.size()) * bin_count, false);
      });
    });
  }

  // Reduces `used` lines along y. Unused lanes get zeros, since left-over bits could be subnormal,
  // which is slow.
  TORCH_OPS_INLINE void fill_columns(Route route, const BoxPlan& box, Range<int> rows, int pass,
                                     Sweep<T>& pixels, LineShape line, int64_t used, Real* lines,
                                     Real* columns) {
    const int64_t padded = round_up(used, kWidth);
    if (route == Route::kScalar) {
      if (used < padded && pass == 0) std::fill_n(columns, padded * line.width, 0);
      pixels.target_outer_stride = padded;
      pixels.target_inner_stride = rows.size();
      return reduce_along_y<Real, false>(box, rows, pass, pixels, columns, 1);
    }
    if (pass == 0) std::fill(lines + used * line.width, lines + padded * line.width, 0);
    pixels.target_outer_stride = kWidth * line.channels;
    pixels.target_inner_stride = rows.size() * line.width;
    if (route == Route::kPacked) {
      reduce_along_y<V, true>(box, rows, pass, pixels, lines, line.width);
    } else {
      reduce_along_y<V, false>(box, rows, pass, pixels, lines, line.width);
    }
    transpose(lines, line.width, padded, line.width, columns, padded);
  }

  template <class Lanes, bool kDense, class Source>
  TORCH_OPS_INLINE void reduce_along_y(const BoxPlan& box, Range<int> rows, int pass,
                                       const Sweep<Source>& pixels, Real* target,
                                       int64_t row_stride) {
    for (int row = rows.begin; row < rows.end; ++row, target += row_stride) {
      Taps<Real> bin = taps_of(box.first_y_bin + row);
      if constexpr (kPairs) {
        // A bin that has run out of samples gives its 0, or else repeats its last one.
        const bool gives_zero = 2 * pass >= bin.count && bin.includes_zero;
        if (!gives_zero) bin.taps += smaller(2 * pass, bin.count - 2);
        bin.count = gives_zero ? 0 : 2;
      }
      reduce_taps<kAlongY, Lanes, kDense>(pixels, bin, target, prefetcher_);
    }
  }

  TORCH_OPS_INLINE void reduce_along_x(const BoxPlan& box, const Sweep<Real>& columns, Real* target,
                                       int64_t bin_stride) {
    for (int bin = 0; bin < params_.output.width; ++bin, target += bin_stride) {
      reduce_taps<kReduction, V, true>(columns, taps_of(box.first_x_bin + bin), target,
                                       prefetcher_);
    }
  }

  template <class Pass>
  TORCH_OPS_INLINE void for_each_pass(const BoxPlan& box, Range<int> rows, Real* bins,
                                      int64_t bins_size, Pass run_pass) const {
    int passes = 1;
    if constexpr (kPairs) {
      std::fill_n(bins, bins_size, -INFINITY);
      for (int row = rows.begin; row < rows.end; ++row) {
        const Taps<Real> bin = taps_of(box.first_y_bin + row);
        passes = larger(passes, bin.count / 2 + bin.includes_zero);
      }
    }
    for (int pass = 0; pass < passes; ++pass) run_pass(pass);
  }

  TORCH_OPS_INLINE Taps<Real> taps_of(size_t bin) const {
    const BinTaps& taps = plan_.bins[bin];
    return {plan_.taps.data() + taps.first, taps.count, taps.includes_zero};
  }

  // Over one block of [column][lanes] values.
  static TORCH_OPS_INLINE Sweep<Real> line_sweep(const Real* source, int64_t lanes) {
    Sweep<Real> sweep{};
    sweep.source = source;
    sweep.outer_indices = kCounting.data();
    sweep.outer_count = 1;
    sweep.inner_count = lanes / kWidth;
    sweep.tap_stride = lanes;
    sweep.pixel_mask = -1;
    return sweep;
  }

  // How many rows of `row_size` values fit in `bytes`: at least 1, and at most `limit`.
  static TORCH_OPS_INLINE int rows_within(int64_t bytes, int64_t row_size, int limit) {
    const int64_t rows = bytes / int64_t{sizeof(Real)} / larger<int64_t>(row_size, 1);
    return static_cast<int>(clamped<int64_t>(rows, 1, smaller<int64_t>(limit, kCounting.size())));
  }

  const Params& params_;
  Workspace<Real>& workspace_;
  const GroupPlan<Real>& plan_;
  const std::unique_ptr<Output<Real>> output_;
  Prefetcher prefetcher_;
};

template <class T, Reduction kReduction>
void run_tasks(const Params& params, const Schedule<RealFor<T>>& schedule, int64_t staging_bytes,
               TaskQueue& queue) {
  using Real = RealFor<T>;
  Workspace<Real>& workspace = Workspace<Real>::of_this_thread();
  Planner<Real> planner(params, schedule, kLanes<Real>, staging_bytes, workspace.plan);
  Worker<T, kReduction> worker(params, workspace);
  int64_t planned = -1;
  for (int64_t index; queue.take(index);) {
    const Task task = schedule.task(index);
    if (task.boxes.begin != planned) {
      planner.plan(&schedule.regions()[task.boxes.begin], task.boxes.size());
      planned = task.boxes.begin;
    }
    worker.run(task);
  }
  workspace.release_if_large();
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
