// One thread's share of a call: sends each run of boxes down its route.
// Compiled once per instruction set.

// clang-format off
#include "pool/cpu/fold_simd.h"
#include "pool/cpu/planes_simd.h"
#include "pool/cpu/direct_simd.h"
#include "pool/cpu/across_simd.h"
#include "pool/cpu/bins_simd.h"
#include "pool/cpu/reduce_simd.h"
#include "pool/cpu/kernels_simd.h"
#include "pool/cpu/lines_simd.h"
// clang-format on

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class Real>
class Worker {
 public:
  Worker(const Params& params, const Schedule<Real>& schedule, Workspace<Real>& workspace)
      : params_(params),
        schedule_(schedule),
        workspace_(workspace),
        plan_(workspace.plan),
        planner_(params, schedule, kWidth, workspace.plan),
        kernels_(kernels_for<Real>(params)),
        output_(params, workspace.spare),
        lines_(params, kernels_, output_, workspace) {}

  void run(const Task& task) {
    if (!schedule_.goes_across()) return run_planned(task);
    pool_task_across(params_, schedule_.regions(), task, workspace_, kernels_.across,
                     [&](int64_t box) { run_planned({{box, box + 1}, task.channels, task.rows}); });
  }

 private:
  static constexpr int64_t kWidth = kLanes<Real>;

  [[gnu::noinline]] void run_planned(const Task& task) {
    if (std::exchange(planned_, task.boxes.begin) != task.boxes.begin) planner_.plan(task.boxes);
    for (const BoxRun& run : plan_.runs) {
      for_each_part(task.channels, run.slab_channels,
                    [&](Range<int64_t> channels) { pool_run(run, channels, task.rows); });
    }
  }

  void pool_run(const BoxRun& run, Range<int64_t> channels, Range<int> rows) {
    const auto for_each_box = [&](auto pool) {
      for (size_t box = run.boxes.begin; box < run.boxes.end; ++box)
        pool(box, Patch{plan_.regions[box].row, channels, rows});
    };
    if (run.route == Route::kDirect) {
      for_each_box([&](size_t box, const Patch& patch) { pool_directly(box, patch); });
    } else if (is_by_lines(run.route)) {
      for_each_box([&](size_t box, const Patch& patch) { lines_.pool(run, box, patch); });
    } else if (run.route == Route::kInterleaved) {
      const Pixels pixels = pixels_of(*run.map, kernels_.element_bytes, run.image, channels.begin);
      for_each_box([&](size_t box, const Patch& patch) {
        pool_bins(kernels_.bins, pixels, channels.size(), box, patch);
      });
    } else {
      StagedRows<Real> staged(workspace_, params_, run, channels, kWidth);
      const Pixels ring = staged.pixels();
      for_each_box([&](size_t box, const Patch& patch) {
        staged.require(plan_.boxes[box].y_pixels, plan_.tables.y_taps(box, rows));
        pool_bins(kernels_.staged_bins, ring, ring.column_stride, box, patch);
      });
    }
  }

  TORCH_OPS_INLINE void pool_directly(size_t box, const Patch& patch) {
    const Region<Real>& region = plan_.regions[box];
    if (region.kind != RegionKind::kValid) return output_.fill(patch, filler<Real>(region.kind));
    const Pixels pixels = pixels_of(map_of(params_, region), kernels_.element_bytes, region.image,
                                    patch.channels.begin);
    const BinGrid<Real> grid = plan_.tables.grid(box, patch.rows);
    const int64_t channels = patch.channels.size(), bins = int64_t{grid.height} * grid.width;
    if (output_.takes_reals()) {
      return kernels_.directly(pixels, grid, channels,
                               static_cast<Real*>(output_.matrix(patch).data),
                               params_.output.channel_stride, params_.output.bin_stride);
    }
    Real* const tile = workspace_.tile.template reserve<Real>((channels + kWidth) * bins);
    kernels_.directly(pixels, grid, channels, tile, bins, 1);
    output_.write(patch, tile, bins, false);
  }

  // `channels` may include padding.
  template <class Kernel>
  TORCH_OPS_INLINE void pool_bins(Kernel kernel, const Pixels& pixels, int64_t channels, size_t box,
                                  const Patch& patch) {
    if (params_.output.channels_last && output_.takes_reals() &&
        channels == patch.channels.size() && channels >= kWidth) {
      const Matrix target = output_.matrix(patch);
      const bool is_aligned =
          (reinterpret_cast<uintptr_t>(target.data) | (channels | target.stride) * sizeof(Real)) %
              kCacheLine ==
          0;
      if (is_aligned || !output_.is_streamed()) {
        return kernel(pixels, plan_.tables.grid(box, patch.rows),
                      {static_cast<Real*>(target.data), channels, target.stride,
                       output_.is_streamed(), output_.prefetcher(patch)});
      }
    }
    // Long rows get an odd number of cache lines, or a column would crowd into a few cache sets.
    constexpr int64_t kLine = kCacheLine / sizeof(Real);
    const bool is_transposed = !params_.output.channels_last;
    const int64_t stride = is_transposed && channels > 4 * kLine
                               ? (ceil_div(channels, kLine) | 1) * kLine
                               : round_up(channels, kWidth);
    const int64_t row_size = params_.output.width * stride;
    const int64_t tile_values = (is_transposed ? kTransposedTileBytes : 8192) / sizeof(Real);
    const auto tile_rows =
        static_cast<int>(clamped<int64_t>(tile_values / row_size, 1, patch.rows.size()));
    // The first bin's vector may start before it.
    Real* const tile =
        workspace_.tile.template reserve<Real>(kLine + tile_rows * row_size + kWidth * stride) +
        kLine;
    for_each_part(patch.rows, tile_rows, [&](Range<int> rows) {
      const Patch part{patch.box, patch.channels, rows};
      kernel(pixels, plan_.tables.grid(box, rows),
             {tile, channels, stride, false, output_.prefetcher(part)});
      output_.write(part, tile, stride, true);
    });
  }

  const Params& params_;
  const Schedule<Real>& schedule_;
  Workspace<Real>& workspace_;
  GroupPlan<Real>& plan_;
  Planner<Real> planner_;
  int64_t planned_ = -1;  // the first box of the plan
  const Kernels<Real> kernels_;
  const Output<Real> output_;
  Lines<Real> lines_;
};

template <class Real>
void run_tasks(const Params& params, const Schedule<Real>& schedule, TaskQueue& queue) {
  Workspace<Real>& workspace = Workspace<Real>::of_this_thread();
  Worker<Real> worker(params, schedule, workspace);
  for (int64_t index; queue.take(index);) worker.run(schedule.task(index));
  workspace.release_if_large();
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
