// Turns a group of boxes into tables of taps, and chooses how each run of them reads its map.
#pragma once

#include <climits>

#include "ops/region_pool/cpu_schedule.h"

namespace torch_ops::region_pool {

// All routes add the same numbers in the same order, so the choice never shows in the result.
enum class Route {
  kFill,         // padding and boxes that are not finite
  kDirect,       // scalars, a bin at a time: too little work to set anything up for
  kInterleaved,  // vectors along the channels of a channels_last map
  kStaged,       // the same, on rows transposed once for many overlapping boxes
  kPlanar,       // vectors along x
  kPacked,       // vectors along the rows of an image with a few interleaved channels
  kScalar,       // any strides
};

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

// Consecutive boxes on one image of one level.
struct Run {
  Range<size_t> boxes;
  const FeatureMap* map;
  int64_t image;
  Route route;
  int64_t slab_channels;  // how many are read at a time
  Range<int> x_pixels;    // of all its boxes
  int staged_rows;        // a power of two
};

template <class Real>
struct GroupPlan {
  std::vector<Run> runs;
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
        schedule_(schedule),
        lanes_(lanes),
        staging_bytes_(staging_bytes),
        plan_(plan) {}

  void plan(const PlacedRegion<Real>* regions, size_t count) {
    plan_.runs.clear();
    plan_.boxes.clear();
    plan_.bins.clear();
    tap_count_ = 0;
    plan_.columns.clear();
    const auto source = [&](size_t i) {
      return std::tie(regions[i].kind, regions[i].level, regions[i].image);
    };
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
      for (; end < count && source(end) == source(begin); ++end) add_box(regions[end]);
      Run run{};
      run.boxes = {begin, end};
      run.map = &map_of<Real>(params_, regions[begin]);
      run.image = regions[begin].image;
      run.slab_channels = schedule_.slab_channels();
      if (regions[begin].kind == RegionKind::kValid) add_route(run);
      plan_.runs.push_back(run);
    }
  }

 private:
  void add_box(const PlacedRegion<Real>& region) {
    BoxPlan box{};
    box.row = region.row;
    box.kind = region.kind;
    if (region.kind == RegionKind::kValid) {
      box.first_y_bin = plan_.bins.size();
      box.y_pixels = add_bins(y_axis<Real>(params_, region), params_.output_height);
      box.first_x_bin = plan_.bins.size();
      box.x_pixels = add_bins(x_axis<Real>(params_, region), params_.output_width);
    }
    plan_.boxes.push_back(box);
  }

  // Returns the range of pixels that the bins touch.
  [[gnu::flatten]] Range<int> add_bins(const Axis<Real> axis, int count) {
    const size_t first_bin = plan_.bins.size(), first_tap = tap_count_;
    plan_.bins.resize(first_bin + count);
    Tap<Real>* taps = plan_.taps.data();
    size_t size = tap_count_, capacity = plan_.taps.size();
    for (int bin = 0; bin < count; ++bin) {
      const size_t first = size;
      const bool includes_zero = axis.for_each_tap(bin, [&](int pixel, Real weight) {
        if (__builtin_expect(size == capacity, 0)) {
          capacity = 2 * capacity + 1024;
          taps = grow_taps(capacity);
        }
        taps[size++] = {pixel, weight};
      });
      plan_.bins[first_bin + bin] = {first, static_cast<int32_t>(size - first), includes_zero};
    }
    tap_count_ = size;
    Range<int> touched{size > first_tap ? INT_MAX : 0, 0};
    for (size_t i = first_tap; i < size; ++i)
      touched = merged(touched, {taps[i].pixel, taps[i].pixel + 1});
    return touched;
  }

  [[gnu::noinline]] Tap<Real>* grow_taps(size_t capacity) {
    plan_.taps.resize(capacity);
    return plan_.taps.data();
  }

  void add_route(Run& run) {
    const FeatureMap& map = *run.map;
    const BoxPlan& first = plan_.boxes[run.boxes.begin];
    const double taps =  // of a typical box, along one axis
        (tap_count_ - plan_.bins[first.first_y_bin].first) / (2.0 * run.boxes.size());
    if (map.channel_stride == 1 && params_.channels >= lanes_) {
      run.route = Route::kInterleaved;
      run.slab_channels = kWidestSlab;
    } else if (4 * params_.channels >= 3 * lanes_ && plan_staging(run)) {
      run.route = Route::kStaged;
    } else if (is_little_work(taps)) {
      run.route = Route::kDirect;
      return;
    } else if (map.channel_stride == 1 && map.column_stride == params_.channels &&
               params_.channels > 1 && map.width >= lanes_ &&
               (2 * params_.output_height > lanes_ || taps > 12)) {
      run.route = Route::kPacked;
    } else {
      run.route = map.column_stride == 1 && map.width >= lanes_ ? Route::kPlanar : Route::kScalar;
    }
    for (size_t box = run.boxes.begin; box < run.boxes.end; ++box) {
      add_columns(plan_.boxes[box],
                  run.route == Route::kPlanar || run.route == Route::kPacked ? lanes_ : 1,
                  map.width);
    }
  }

  bool is_little_work(double taps) const {
    const double reads = (taps * taps + 8.0 * params_.bins()) * params_.channels;
    return reads < 500 + 20.0 * (params_.output_height + params_.output_width);
  }

  // Staging transposes the rows under the boxes once; the planar route transposes each box's own
  // reduced rows. Returns whether staging is cheaper and fits.
  bool plan_staging(Run& run) const {
    Range<int> rows{INT_MAX, 0}, columns{INT_MAX, 0};
    int tallest = 1;
    double box_rows = 0, planar_pixels = 0;
    for (size_t index = run.boxes.begin; index < run.boxes.end; ++index) {
      const BoxPlan& box = plan_.boxes[index];
      if (box.y_pixels.size() > 0) rows = merged(rows, box.y_pixels);
      if (box.x_pixels.size() > 0) columns = merged(columns, box.x_pixels);
      tallest = larger(tallest, box.y_pixels.size());
      const double y_taps = plan_.bins[box.first_x_bin].first - plan_.bins[box.first_y_bin].first;
      box_rows += smaller<double>(y_taps, box.y_pixels.size());
      planar_pixels += y_taps * round_up(box.x_pixels.size(), lanes_);
    }
    if (rows.end == 0 || columns.end == 0) return false;
    const double staged_pixels = smaller<double>(box_rows, rows.size()) * columns.size();
    const int64_t padded_channels = round_up<int64_t>(params_.channels, lanes_);
    if (planar_pixels * params_.channels <= 2 * staged_pixels * padded_channels) return false;
    run.x_pixels = columns;
    // A smaller ring would have to stage some rows twice.
    const int wanted = smaller(tallest + smaller(schedule_.band_rows(), rows.size()), rows.size());
    for (run.staged_rows = 1; run.staged_rows < wanted;) run.staged_rows *= 2;
    const double bytes = 1.0 * run.staged_rows * columns.size() * sizeof(Real);
    for (int64_t slab = run.slab_channels; slab >= lanes_; slab /= 2) {
      if (bytes * smaller(slab, padded_channels) > staging_bytes_) continue;
      run.slab_channels = slab;
      return true;
    }
    return false;
  }

  static Range<int> merged(Range<int> a, Range<int> b) {
    return {smaller(a.begin, b.begin), larger(a.end, b.end)};
  }

  // Lists the blocks of `block` columns that the x taps touch, and points the taps into that list.
  void add_columns(BoxPlan& box, int block, int map_width) {
    const BinTaps& last_bin = plan_.bins[box.first_x_bin + params_.output_width - 1];
    Tap<Real>* const begin = plan_.taps.data() + plan_.bins[box.first_x_bin].first;
    Tap<Real>* const end = plan_.taps.data() + last_bin.first + last_bin.count;
    const int left = box.x_pixels.begin, log_block = __builtin_ctz(block);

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

  const Params& params_;
  const Schedule<Real>& schedule_;
  const int lanes_;
  const int64_t staging_bytes_;
  GroupPlan<Real>& plan_;
  size_t tap_count_ = 0;  // plan_.taps only ever grows
  std::vector<int32_t> shifts_;
};

}  // namespace torch_ops::region_pool
