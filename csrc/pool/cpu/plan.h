// Gives a group of boxes their taps and their routes.
#pragma once

#include <algorithm>
#include <climits>
#include <tuple>

#include "pool/cpu/route.h"
#include "pool/cpu/schedule.h"
#include "pool/cpu/tap_tables.h"

namespace torch_ops::pool {

struct BoxPlan {
  Range<int> y_pixels, x_pixels;  // bound what the taps touch
  Range<size_t> columns;          // in GroupPlan::columns
};

template <class Real>
struct GroupPlan {
  const PlacedRegion<Real>* regions;
  TapTables<Real> tables;
  std::vector<BoxRun> runs;
  std::vector<BoxPlan> boxes;
  // On the routes by lines, the map's columns that each box reads. An x tap's pixel is then a
  // position among them. On the planar and packed routes, each starts a vector of columns.
  std::vector<int32_t> columns;
};

template <class Real>
class Planner {
 public:
  // `lanes` is the vector length.
  Planner(const Params& params, const Schedule<Real>& schedule, int lanes, GroupPlan<Real>& plan)
      : params_(params),
        schedule_(schedule),
        router_{params, lanes, sizeof(Real), schedule.regions().band_rows(),
                staging_bytes_for(params, schedule.workers())},
        plan_(plan) {}

  [[gnu::noinline]] void plan(Range<int64_t> boxes) {
    const PlacedRegion<Real>* const regions = plan_.regions = &schedule_.regions()[boxes.begin];
    const size_t count = boxes.size();
    with_sampler<Real>(params_.sampling.method, [&](auto tag) {
      plan_.tables.template fill<typename decltype(tag)::Type>(params_, regions, count);
    });
    plan_.runs.clear();
    plan_.boxes.resize(count);
    plan_.columns.clear();
    const auto source = [&](size_t i) {
      return std::tie(regions[i].kind, regions[i].level, regions[i].image);
    };
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && source(end) == source(begin)) ++end;
      BoxRun& run = plan_.runs.emplace_back();
      run.boxes = {begin, end};
      run.map = &map_of<Real>(params_, regions[begin]);
      run.image = regions[begin].image;
      run.route = Route::kDirect;
      run.slab_channels = schedule_.slab_channels();
      if (regions[begin].kind != RegionKind::kValid) continue;
      router_.choose(run, footprint(run));
      add_columns(run);
    }
  }

 private:
  using TapRange = Range<Tap<Real>*>;

  static Range<int> pixels_touched(TapRange taps) {
    Range<int> touched{INT_MAX, 0};
    for (const Tap<Real>* tap = taps.begin; tap < taps.end; ++tap)
      touched = hull(touched, {tap->pixel, tap->pixel + 1});
    return taps.begin < taps.end ? touched : Range<int>{0, 0};
  }

  Footprint footprint(const BoxRun& run) {
    Footprint total;
    for (size_t box = run.boxes.begin; box < run.boxes.end; ++box) {
      const TapRange y_taps = plan_.tables.y_taps(box), x_taps = plan_.tables.x_taps(box);
      BoxPlan& own = plan_.boxes[box];
      own.y_pixels = pixels_touched(y_taps);
      own.x_pixels = pixels_touched(x_taps);
      total.add(own.y_pixels, y_taps.end - y_taps.begin, own.x_pixels, x_taps.end - x_taps.begin,
                router_.lanes);
    }
    return total;
  }

  void add_columns(const BoxRun& run) {
    if (!is_by_lines(run.route)) return;
    const int block = run.route == Route::kScalar ? 1 : router_.lanes;
    for (size_t box = run.boxes.begin; box < run.boxes.end; ++box)
      add_columns(plan_.boxes[box], plan_.tables.x_taps(box), block, run.map->width);
  }

  // Lists the blocks of `block` columns that the x taps touch, and points the taps into that list.
  void add_columns(BoxPlan& box, TapRange taps, int block, int map_width) {
    const auto [begin, end] = taps;
    const int left = box.x_pixels.begin, log_block = __builtin_ctz(block);
    if (box.x_pixels.size() >> log_block > kSparseBlocks * (end - begin))
      return add_sparse_columns(box, taps, block, map_width);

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
  [[gnu::noinline]] void add_sparse_columns(BoxPlan& box, TapRange taps, int block, int map_width) {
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
  const Schedule<Real>& schedule_;
  const Router router_;
  GroupPlan<Real>& plan_;
  std::vector<int32_t> shifts_;
};

}  // namespace torch_ops::pool
