// Turns a group of boxes into tables of taps.
#pragma once

#include <algorithm>
#include <climits>

#include "pool/cpu/route.h"
#include "pool/cpu/schedule.h"

namespace torch_ops::pool {

// The taps of one output row or column.
struct BinTaps {
  size_t first;
  int32_t count;
  bool includes_zero;
};

struct BoxPlan {
  int64_t row;  // of the output
  size_t first_y_bin, first_x_bin;
  Range<int> y_pixels, x_pixels;  // bound what the taps touch
  Range<size_t> columns;          // in GroupPlan::columns
  RegionKind kind;
};

template <class Real>
struct GroupPlan {
  std::vector<BoxRun> runs;
  std::vector<BoxPlan> boxes;
  std::vector<BinTaps> bins;
  // A y tap's pixel is a row of the map. An x tap's is a position among the box's `columns`.
  std::vector<Tap<Real>> taps;
  // The map's columns that each box reads. On the planar and packed routes, each starts a vector of
  // them.
  std::vector<int32_t> columns;
};

template <class Real>
class Planner {
 public:
  // `lanes` is the vector length; `staging_bytes` is what one worker may spend on staged rows.
  Planner(const Params& params, const Schedule<Real>& schedule, int lanes, int64_t staging_bytes,
          GroupPlan<Real>& plan)
      : params_(params),
        router_{params, lanes, sizeof(Real), schedule.regions().band_rows(), staging_bytes},
        slab_channels_(schedule.slab_channels()),
        lanes_(lanes),
        plan_(plan) {}

  void plan(const PlacedRegion<Real>* regions, size_t count) {
    plan_.runs.clear();
    plan_.boxes.resize(count);
    plan_.bins.resize(count * (params_.output.height + params_.output.width));
    tap_count_ = 0;
    plan_.columns.clear();
    const auto source = [&](size_t i) {
      return std::tie(regions[i].kind, regions[i].level, regions[i].image);
    };
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && source(end) == source(begin)) ++end;
      with_sampler<Real>(params_.sampling.method, [&](auto tag) {
        add_boxes<typename decltype(tag)::Type>(regions, {begin, end});
      });
      BoxRun run{};
      run.boxes = {begin, end};
      run.map = &map_of<Real>(params_, regions[begin]);
      run.image = regions[begin].image;
      run.slab_channels = slab_channels_;
      if (regions[begin].kind == RegionKind::kValid) {
        router_.choose(run, footprint(run));
        add_columns(run);
      }
      plan_.runs.push_back(run);
    }
  }

 private:
  template <class Sampler>
  [[gnu::noinline, gnu::flatten]] void add_boxes(const PlacedRegion<Real>* regions,
                                                 Range<size_t> boxes) {
    const Sampling sampling = params_.sampling;
    const int height = params_.output.height, width = params_.output.width;
    for (size_t index = boxes.begin; index < boxes.end; ++index) {
      const PlacedRegion<Real>& region = regions[index];
      BoxPlan& box = plan_.boxes[index];
      box.row = region.row;
      box.kind = region.kind;
      if (region.kind != RegionKind::kValid) continue;
      box.first_y_bin = index * (height + width);
      box.first_x_bin = box.first_y_bin + height;
      box.y_pixels =
          add_bins(Sampler(sampling, extent_of(params_, region, true)), box.first_y_bin, height);
      box.x_pixels =
          add_bins(Sampler(sampling, extent_of(params_, region, false)), box.first_x_bin, width);
    }
  }

  // Returns the range of pixels that the bins touch.
  template <class Sampler>
  Range<int> add_bins(const Sampler& sampler, size_t first_bin, int count) {
    const size_t first_tap = tap_count_;
    BinTaps* const bins = plan_.bins.data() + first_bin;
    Range<int> touched{INT_MAX, 0};
    Tap<Real>* taps = plan_.taps.data();
    size_t size = tap_count_, capacity = plan_.taps.size();
    for (int bin = 0; bin < count; ++bin) {
      const size_t first = size;
      const bool includes_zero = sampler.for_each_tap(bin, [&](int pixel, Real weight) {
        if (__builtin_expect(size == capacity, 0)) {
          capacity = 2 * capacity + 1024;
          taps = grow_taps(capacity);
        }
        taps[size++] = {pixel, weight};
        touched = hull(touched, {pixel, pixel + 1});
      });
      bins[bin] = {first, static_cast<int32_t>(size - first), includes_zero};
    }
    tap_count_ = size;
    return size > first_tap ? touched : Range<int>{0, 0};
  }

  [[gnu::noinline]] Tap<Real>* grow_taps(size_t capacity) {
    plan_.taps.resize(capacity);
    return plan_.taps.data();
  }

  Footprint footprint(const BoxRun& run) const {
    Footprint total;
    for (size_t index = run.boxes.begin; index < run.boxes.end; ++index) {
      const BoxPlan& box = plan_.boxes[index];
      const BinTaps& last = plan_.bins[box.first_x_bin + params_.output.width - 1];
      const size_t first_x_tap = plan_.bins[box.first_x_bin].first;
      total.add(box.y_pixels, first_x_tap - plan_.bins[box.first_y_bin].first, box.x_pixels,
                last.first + last.count - first_x_tap, lanes_);
    }
    return total;
  }

  void add_columns(const BoxRun& run) {
    if (run.route == Route::kDirect) return;
    const int block = run.route == Route::kPlanar || run.route == Route::kPacked ? lanes_ : 1;
    for (size_t box = run.boxes.begin; box < run.boxes.end; ++box)
      add_columns(plan_.boxes[box], block, run.map->width);
  }

  // Lists the blocks of `block` columns that the x taps touch, and points the taps into that list.
  void add_columns(BoxPlan& box, int block, int map_width) {
    const BinTaps& last_bin = plan_.bins[box.first_x_bin + params_.output.width - 1];
    Tap<Real>* const begin = plan_.taps.data() + plan_.bins[box.first_x_bin].first;
    Tap<Real>* const end = plan_.taps.data() + last_bin.first + last_bin.count;
    const int left = box.x_pixels.begin, log_block = __builtin_ctz(block);
    if (box.x_pixels.size() >> log_block > kSparseBlocks * (end - begin))
      return add_sparse_columns(box, {begin, end}, block, map_width);

    shifts_.assign(ceil_div(box.x_pixels.size(), block), 0);
    for (const Tap<Real>* tap = begin; tap < end; ++tap)
      shifts_[(tap->pixel - left) >> log_block] = 1;
    box.columns.begin = plan_.columns.size();
    int position = 0;
    for (size_t i = 0; i < shifts_.size(); ++i) {
      if (!shifts_[i]) continue;
      const int start = smaller(left + static_cast<int>(i) * block, map_width - block);
      plan_.columns.push_back(start);
      shifts_[i] = position - start;
      position += block;
    }
    box.columns.end = plan_.columns.size();
    for (Tap<Real>* tap = begin; tap < end; ++tap)
      tap->pixel += shifts_[(tap->pixel - left) >> log_block];
  }

  // The same by sorting, so that a wide box costs no more than its taps.
  [[gnu::noinline]] void add_sparse_columns(BoxPlan& box, Range<Tap<Real>*> taps, int block,
                                            int map_width) {
    const auto start_of = [&](const Tap<Real>* tap) {
      const int left = box.x_pixels.begin;
      return smaller(left + ((tap->pixel - left) & -block), map_width - block);
    };
    std::vector<int32_t>& columns = plan_.columns;
    box.columns.begin = columns.size();
    for (const Tap<Real>* tap = taps.begin; tap < taps.end; ++tap) columns.push_back(start_of(tap));
    const auto first = columns.begin() + box.columns.begin;
    std::sort(first, columns.end());
    const auto last = std::unique(first, columns.end());
    for (Tap<Real>* tap = taps.begin; tap < taps.end; ++tap) {
      const auto own = std::lower_bound(first, last, start_of(tap));
      tap->pixel += static_cast<int>(own - first) * block - *own;
    }
    columns.erase(last, columns.end());
    box.columns.end = columns.size();
  }

  // From this many blocks under a box for each tap, sorting the taps is quicker than a sweep.
  static constexpr int kSparseBlocks = 16;

  const Params& params_;
  const Router router_;
  const int64_t slab_channels_;
  const int lanes_;
  GroupPlan<Real>& plan_;
  size_t tap_count_ = 0;  // plan_.taps only ever grows
  std::vector<int32_t> shifts_;
};

}  // namespace torch_ops::pool
