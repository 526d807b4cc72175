// Pools rotated boxes. A box's samples become a table of offsets and weights, which then serves a
// slab of channels. Compiled once per instruction set.

// clang-format off
#include "pool/cpu/fold_simd.h"
#include "pool/cpu/planes_simd.h"
// clang-format on

namespace torch_ops::pool::TORCH_OPS_ISA {

// How the pixels of a map, or of the staging ring, are addressed.
struct Addressing {
  int height, width;
  int64_t row_stride, column_stride;
  int32_t row_mask;

  double span() const { return 1.0 * height * row_stride + 1.0 * width * column_stride; }
};

// The samples of consecutive bins, as many as stay in L1 beside the pixels.
template <class Real>
class SampleTable {
 public:
  // Calls use() whenever the table is full, and at the end.
  template <class Use>
  TORCH_OPS_INLINE void list(const RotatedSampler<Real> sampler, Range<int> rows, int columns,
                             const Addressing& pixels, Use use) {
    share_ = sampler.share();
    Filled filled{};
    const auto empty_out = [&] {
      sum_count_ = filled.sums;
      if (pixels.span() <= UINT32_MAX) {
        locate<uint32_t>(filled.samples, pixels);
      } else {
        locate<int64_t>(filled.samples, pixels);
      }
      use();
      filled = {};
    };
    if (sampler.is_regular() && sampler.samples() >= 1 && sampler.samples() <= kSamplesPerSum) {
      list_by_rows(sampler, rows, columns, filled, empty_out);
    } else {
      list_by_bins(sampler, rows, columns, filled, empty_out);
    }
    if (filled.sums > 0) empty_out();
  }

  // Puts `count` values of V in each bin's row of the tile, kAtOnce at a time as far as that goes.
  // read(offset, i) gives a pixel's. A bin is finished before the next, so that memory is read in
  // long runs.
  template <class V, int kAtOnce, class Read>
  TORCH_OPS_INLINE void average(Real* tile, int64_t stride, int64_t count, Read read) const {
    Range<int> samples{0, 0};
    for (const Sum* sum = sums_; sum < sums_ + sum_count_; ++sum) {
      samples = {samples.end, sum->end};
      Real* const row = tile + sum->bin * stride;
      int64_t i = 0;
      for (; i + kAtOnce <= count; i += kAtOnce)
        add_up<V, kAtOnce>(samples, sum->continues, row, i, read);
      for (; kAtOnce > 1 && i < count; ++i) add_up<V, 1>(samples, sum->continues, row, i, read);
    }
  }

 private:
  static constexpr int kBlock = 16, kCapacity = 2 * kSamplesPerSum + kBlock,
                       kMostSums = kSamplesPerSum;

  struct Sum {
    int64_t bin;
    int end;         // of its samples
    bool continues;  // an earlier one of its bin
  };

  struct Filled {
    int samples, sums;
  };

  template <class EmptyOut>
  TORCH_OPS_INLINE void list_by_bins(const RotatedSampler<Real>& sampler, Range<int> rows,
                                     int columns, Filled& filled, EmptyOut empty_out) {
    int64_t bin = 0;
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int column = 0; column < columns; ++column, ++bin) {
        int limit = filled.samples + kSamplesPerSum;
        bool continues = false;
        const auto end_sum = [&] {
          sums_[filled.sums++] = {bin, filled.samples, continues};
          if (filled.samples > kSamplesPerSum || filled.sums == kMostSums) empty_out();
        };
        sampler.for_each_sample(row, column, [&](Real x, Real y) {
          if (__builtin_expect(filled.samples == limit, false)) {
            end_sum();
            limit = filled.samples + kSamplesPerSum;
            continues = true;
          }
          x_[filled.samples] = x;
          y_[filled.samples++] = y;
        });
        end_sum();
      }
    }
  }

  // The same for a regular box, a block of samples at a time.
  template <class EmptyOut>
  TORCH_OPS_INLINE void list_by_rows(const RotatedSampler<Real>& sampler, Range<int> rows,
                                     int columns, Filled& filled, EmptyOut empty_out) {
    const int per_bin = static_cast<int>(sampler.samples());
    for_each_part(Range<int>{0, columns}, kSamplesPerSum / per_bin, [&](Range<int> part) {
      Real u[kSamplesPerSum], below[kSamplesPerSum];
      int count = 0;
      for (int column = part.begin; column < part.end; ++column) {
        sampler.for_each_place(column, [&](Real own_u, Real own_below) {
          u[count] = own_u;
          below[count++] = own_below;
        });
      }
      for (int i = count; i % kBlock != 0; ++i) u[i] = below[i] = 0;
      for (int row = rows.begin; row < rows.end; ++row) {
        if (filled.samples > kSamplesPerSum || filled.sums + part.size() > kMostSums) empty_out();
        for_each_in_blocks(count, [&, first = int64_t{filled.samples}](int64_t i) {
          sampler.place(row, u[i], below[i], [&](Real x, Real y) {
            x_[first + i] = x;
            y_[first + i] = y;
          });
        });
        const int64_t first_bin = int64_t{row - rows.begin} * columns;
        for (int column = part.begin; column < part.end; ++column) {
          filled.samples += per_bin;
          sums_[filled.sums++] = {first_bin + column, filled.samples, false};
        }
      }
    });
  }

  template <class V, int kCount, class Read>
  TORCH_OPS_INLINE void add_up(Range<int> samples, bool continues, Real* row, int64_t first,
                               Read read) const {
    V totals[kCount] = {};
    TORCH_OPS_NO_UNROLL
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      TORCH_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        V value = broadcast<V>(weights_[0][sample]) * read(offsets_[0][sample], first + i);
        TORCH_OPS_UNROLL
        for (int corner = 1; corner < 4; ++corner) {
          value = multiply_add(broadcast<V>(weights_[corner][sample]),
                               read(offsets_[corner][sample], first + i), value);
        }
        totals[i] += value;
      }
    }
    const V share = broadcast<V>(share_);
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      Real* const target = row + (first + i) * (sizeof(V) / sizeof(Real));
      store(target, continues ? load<V>(target) + totals[i] * share : totals[i] * share);
    }
  }

  // Visits whole blocks, which the compiler makes into vectors.
  template <class Visit>
  static TORCH_OPS_INLINE void for_each_in_blocks(int count, Visit visit) {
    for (int64_t first = 0; first < count; first += kBlock) {
      for (int64_t lane = 0; lane < kBlock; ++lane) visit(first + lane);
    }
  }

  // Vectors multiply 32-bit offsets several times faster.
  template <class Offset>
  [[gnu::noinline, gnu::flatten]] void locate(int count, const Addressing pixels) {
    const auto down = [&](Offset y) { return (y & pixels.row_mask) * Offset(pixels.row_stride); };
    const auto along = [&](Offset x) { return x * Offset(pixels.column_stride); };
    for (int i = count; i % kBlock != 0; ++i) x_[i] = y_[i] = 0;
    for_each_in_blocks(count, [&](int64_t i) {
      const Neighbours<Real> y(y_[i], pixels.height), x(x_[i], pixels.width);
      for_each_corner(y, down(y.low), down(y.high), x, along(x.low), along(x.high),
                      [&](int corner, Offset offset, Real weight) {
                        offsets_[corner][i] = offset;
                        weights_[corner][i] = weight;
                      });
    });
  }

  alignas(kCacheLine) Real x_[kCapacity], y_[kCapacity], weights_[4][kCapacity];
  int64_t offsets_[4][kCapacity];
  Sum sums_[kMostSums];
  int sum_count_;
  Real share_;
};

template <class T>
class RotatedWorker {
 public:
  using Real = RealFor<T>;

  RotatedWorker(const Params& params, const Schedule<Real>& schedule,
                const RotatedSampler<Real>* samplers, int64_t staging_bytes)
      : params_(params),
        map_(params.levels[0]),
        schedule_(schedule),
        samplers_(samplers),
        router_{params, kWidth, sizeof(Real), schedule.regions().band_rows(), staging_bytes},
        workspace_(Workspace<Real>::of_this_thread()),
        table_(*new (workspace_.lines.template reserve<SampleTable<Real>>(1)) SampleTable<Real>),
        output_(params, workspace_.spare) {}

  ~RotatedWorker() { workspace_.release_if_large(); }

  void run(const Task& task) {
    for (int64_t next = task.boxes.begin; next < task.boxes.end;) {
      const PlacedRegion<Real>& first = schedule_.regions()[next];
      if (first.kind != RegionKind::kValid) {
        output_.fill({first.row, task.channels, task.rows}, filler<Real>(first.kind));
        ++next;
        continue;
      }
      const BoxRun run = plan_run({next, task.boxes.end});
      for_each_part(task.channels, run.slab_channels,
                    [&](Range<int64_t> channels) { pool_run(run, channels, task.rows); });
      next = run.boxes.end;
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int64_t kWidth = kLanes<Real>;

  static Range<int> pixels_between(Real from, Real to, int pixels) {
    return {static_cast<int>(clamped<Real>(from, 0, pixels - 1)),
            static_cast<int>(clamped<Real>(to, 0, larger(pixels - 2, 0))) + smaller(pixels, 2)};
  }

  Range<int> rows_of(const Region<Real>& region) const {
    return pixels_between(region.box.low[kY], region.box.high[kY], map_.height);
  }

  // For as many of the boxes as are on the first one's image.
  BoxRun plan_run(Range<int64_t> boxes) const {
    BoxRun run{};
    run.map = &map_;
    run.image = schedule_.regions()[boxes.begin].image;
    run.route = Route::kDirect;
    // A wider slab than the separable traversal's, since each one lists the samples again.
    run.slab_channels = larger<int64_t>(schedule_.slab_channels(), 64);
    Footprint reads;
    double samples = 0;
    int64_t end = boxes.begin;
    for (; end < boxes.end; ++end) {
      const PlacedRegion<Real>& region = schedule_.regions()[end];
      if (region.kind != RegionKind::kValid || region.image != run.image) break;
      const Range<int> rows = rows_of(region);
      const Range<int> columns =
          pixels_between(region.box.low[kX], region.box.high[kX], map_.width);
      reads.add(rows, rows.size(), columns, columns.size(), kWidth);
      samples += samplers_[region.row].samples() * params_.output.bins();
    }
    run.boxes = {static_cast<size_t>(boxes.begin), static_cast<size_t>(end)};
    const bool staging_pays = params_.channels >= cost::kStagedLanes * kWidth &&
                              cost::kRotatedSample * samples > reads.staged_pixels();
    if (!router_.take_forced(run, reads) && !router_.take(Route::kInterleaved, run, reads) &&
        staging_pays) {
      router_.take(Route::kStaged, run, reads);
    }
    return run;
  }

  void pool_run(const BoxRun& run, Range<int64_t> channels, Range<int> rows) {
    const T* const planes = static_cast<const T*>(map_.data) + run.image * map_.image_stride +
                            channels.begin * map_.channel_stride;
    const int64_t count = channels.size();
    Addressing pixels{map_.height, map_.width, map_.row_stride, map_.column_stride, -1};
    Slab slab{planes, nullptr, count, run.route == Route::kInterleaved ? count / kWidth : 0,
              count == 1 ? 1 : round_up<int64_t>(count, kPieceLanes<Real>)};
    std::optional<StagedRows<Real>> staged;
    if (run.route == Route::kStaged) {
      const Pixels ring = staged.emplace(workspace_, params_, run, channels, kWidth).pixels();
      pixels = {map_.height, map_.width, ring.row_stride, ring.column_stride, ring.row_mask};
      slab = {planes, static_cast<const Real*>(ring.data), count, ceil_div(count, kWidth),
              ring.column_stride};
    }

    constexpr int64_t kTileValues = 16384;
    const int64_t row_size = params_.output.width * slab.tile_stride;
    const auto tile_rows =
        static_cast<int>(clamped<int64_t>(kTileValues / row_size, 1, rows.size()));
    Real* const tile =
        workspace_.tile.template reserve<Real>(tile_rows * row_size + kWidth * slab.tile_stride);
    for (size_t box = run.boxes.begin; box < run.boxes.end; ++box) {
      const PlacedRegion<Real>& region = schedule_.regions()[box];
      if (staged) staged->require(rows_of(region));
      for_each_part(rows, tile_rows, [&](Range<int> part) {
        fill_tile(samplers_[region.row], part, pixels, slab, tile);
        output_.write({region.row, channels, part}, tile, slab.tile_stride, true);
      });
    }
  }

  struct Slab {
    const T* planes;
    const Real* ring;  // null unless it is staged
    int64_t channels;
    int64_t vectors;  // of neighbouring channels; the rest are gathered
    int64_t tile_stride;
  };

  [[gnu::noinline, gnu::flatten]] void fill_tile(const RotatedSampler<Real>& sampler,
                                                 Range<int> rows, const Addressing& pixels,
                                                 const Slab& slab, Real* tile) {
    table_.list(sampler, rows, params_.output.width, pixels, [&] { average(slab, tile); });
  }

  [[gnu::noinline, gnu::flatten]] void average(const Slab& slab, Real* tile) const {
    if (slab.ring) return average_vectors(slab.ring, slab, tile);
    if (slab.vectors > 0) average_vectors(slab.planes, slab, tile);
    for_each_planes(slab.planes, map_.channel_stride, {slab.vectors * kWidth, slab.channels},
                    [&](auto planes, Range<int64_t> part) {
                      table_.template average<typename decltype(planes)::Lanes, 1>(
                          tile + part.begin, slab.tile_stride, 1,
                          [&](int64_t offset, int64_t) { return planes.read(offset); });
                    });
  }

  template <class Source>
  TORCH_OPS_INLINE void average_vectors(const Source* source, const Slab& slab, Real* tile) const {
    table_.template average<V, smaller<int>(32 / kWidth, 4)>(
        tile, slab.tile_stride, slab.vectors,
        [&](int64_t offset, int64_t i) { return load_real<V>(source + offset + i * kWidth); });
  }

  const Params& params_;
  const FeatureMap& map_;
  const Schedule<Real>& schedule_;
  const RotatedSampler<Real>* const samplers_;  // by the row of the output
  const Router router_;
  Workspace<Real>& workspace_;
  SampleTable<Real>& table_;
  const Output<Real> output_;
};

template <class T>
void run_rotated_tasks(const Params& params, const Schedule<RealFor<T>>& schedule,
                       const RotatedSampler<RealFor<T>>* samplers, TaskQueue& queue) {
  RotatedWorker<T> worker(params, schedule, samplers,
                          staging_bytes_for(params, schedule.workers()));
  for (int64_t index; queue.take(index);) worker.run(schedule.task(index));
}

}  // namespace torch_ops::pool::TORCH_OPS_ISA
