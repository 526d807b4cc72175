// Position-sensitive pooling, in which no two bins share a pixel. A vector holds one bin of a few
// channels. Compiled once per instruction set.

// clang-format off
#include "pool/cpu/fold_simd.h"
#include "pool/cpu/planes_simd.h"
// clang-format on

namespace torch_ops::pool::TORCH_OPS_ISA {

template <class T>
[[gnu::flatten]] void pool_sensitive_box(const Params& params, const Task& task,
                                         const PlacedRegion<RealFor<T>>& region,
                                         const BinGrid<RealFor<T>> grid) {
  using Real = RealFor<T>;
  const FeatureMap map = params.levels[0];
  const int64_t bins = params.output.bins();
  const int width = params.output.width;
  T* const box = static_cast<T*>(params.output.data) + params.output.index(region.row, 0, 0);
  const T* const image = static_cast<const T*>(map.data) + region.image * map.image_stride;
  for_each_planes(
      image, bins * map.channel_stride, task.channels, [&](auto planes, Range<int64_t> channels) {
        using Lanes = typename decltype(planes)::Lanes;
        int64_t bin = int64_t{task.rows.begin} * width;
        for (int row = 0; row < task.rows.size(); ++row) {
          const Taps<Real> y_taps = taps_of(grid, grid.rows[row]);
          for (int column = 0; column < width; ++column, ++bin) {
            const auto read = [&](int y, int x) {
              return planes.read(bin * map.channel_stride + y * map.row_stride +
                                 x * map.column_stride);
            };
            Real values[sizeof(Lanes) / sizeof(Real)];
            store(values, reduce_bin<Reduction::kSum, Lanes, 2>(
                              y_taps, y_taps.taps, taps_of(grid, grid.columns[column]), read));
            TORCH_OPS_UNROLL
            for (int64_t i = 0; i < int64_t{sizeof values / sizeof(Real)}; ++i) {
              if (i < channels.size())
                box[(channels.begin + i) * bins + bin] = from_real<T>(values[i]);
            }
          }
        }
      });
}

template <class T>
void run_sensitive_tasks(const Params& params, const Schedule<RealFor<T>>& schedule,
                         TaskQueue& queue) {
  using Real = RealFor<T>;
  const Destination& output = params.output;
  TapTables<Real> tables;
  for (int64_t index; queue.take(index);) {
    const Task task = schedule.task(index);
    for (int64_t box = task.boxes.begin; box < task.boxes.end; ++box) {
      const PlacedRegion<Real>& region = schedule.regions()[box];
      if (region.kind == RegionKind::kValid) {
        with_sensitive_sampler<Real>(params.sampling.method, [&](auto tag) {
          tables.template fill<typename decltype(tag)::Type>(params, &region, 1);
        });
        pool_sensitive_box<T>(params, task, region, tables.grid(0, task.rows));
        continue;
      }
      for (int64_t channel = task.channels.begin; channel < task.channels.end; ++channel) {
        T* const plane = static_cast<T*>(output.data) + output.index(region.row, channel, 0);
        std::fill(plane + int64_t{task.rows.begin} * output.width,
                  plane + int64_t{task.rows.end} * output.width,
                  from_real<T>(filler<Real>(region.kind)));
      }
    }
  }
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
