// Splits a call into tasks of similar cost: a group of nearby boxes, by channels, by output rows.
#pragma once

#include <algorithm>
#include <climits>
#include <tuple>
#include <vector>

#include "binding/threads.h"
#include "ops/region_pool/cpu_route.h"
#include "ops/region_pool/geometry.h"

namespace torch_ops::region_pool {

template <class Real>
struct PlacedRegion : Region<Real> {
  int64_t row;  // of the output
};

struct Task {
  Range<int64_t> boxes;  // positions in Schedule::regions()
  Range<int64_t> channels;
  Range<int> rows;
};

template <class Real>
class Schedule {
 public:
  Schedule(const Check& check, const Params& params, const std::vector<BoxRows>& boxes)
      : params_(params), slab_channels_(best_slab(params)) {
    read_regions(check, boxes);
    // For small boxes, sorting costs more than the cache misses that it saves.
    if (params.channels >= 6 && params.channels * params.bins() >= 48) sort_regions();
    split();
  }

  const std::vector<PlacedRegion<Real>>& regions() const { return regions_; }
  // Planar maps are read this many channels at a time.
  int64_t slab_channels() const { return slab_channels_; }
  // No box ends this many rows above an earlier one on its map.
  int band_rows() const { return band_rows_; }
  int64_t workers() const { return workers_; }

  int64_t task_count() const {
    return static_cast<int64_t>(group_starts_.size() - 1) * channel_parts_ * row_parts_;
  }

  // A group's tasks are consecutive, so that a worker seldom has to plan other boxes.
  Task task(int64_t index) const {
    const int64_t group = index / (channel_parts_ * row_parts_);
    const int64_t channel = index / row_parts_ % channel_parts_ * channel_step_;
    const int64_t part = index % row_parts_, height = params_.output_height;
    return {{group_starts_[group], group_starts_[group + 1]},
            {channel, std::min(channel + channel_step_, params_.channels)},
            {static_cast<int>(part * height / row_parts_),
             static_cast<int>((part + 1) * height / row_parts_)}};
  }

 private:
  static constexpr double kMinWorkerCost = 1e5;  // about what waking a thread costs
  static constexpr double kMaxGroupTaps = 1 << 17;
  static constexpr int64_t kTasksPerWorker = 4;

  struct Estimate {
    double cost;  // in pixel reads
    double taps;  // an upper bound
  };

  // Wider slabs spread each box's fixed costs, as long as a slab's bins stay in L1. Narrower ones
  // stage a large map faster.
  static int64_t best_slab(const Params& params) {
    const double pixels = 1.0 * params.images * params.levels[0].height * params.levels[0].width;
    const bool much_overlap = params.box_count * params.bins() > 4 * pixels;
    const double most_bytes = much_overlap ? 24 << 10 : 8 << 10;
    int64_t slab = kWidestSlab;
    while (slab > 32 && 1.0 * slab * params.bins() * sizeof(Real) > most_bytes) slab /= 2;
    return slab;
  }

  void read_regions(const Check& check, const std::vector<BoxRows>& boxes) {
    regions_.reserve(params_.box_count);
    for (const BoxRows& rows : boxes) {
      for (int64_t row = 0; row < rows.corners.rows; ++row) {
        PlacedRegion<Real>& region = regions_.emplace_back();
        static_cast<Region<Real>&>(region) = read_region<Real>(params_, rows, row);
        region.row = regions_.size() - 1;
        if (region.kind == RegionKind::kNoImage) {
          check.fail<std::out_of_range>("row ", row, " of boxes has image index ",
                                        read_image_index(rows, row), ", but the batch holds ",
                                        params_.images, " images (-1 marks padding)");
        }
      }
    }
  }

  // Pixels per unit of a region's coordinates, along an axis of this size.
  Real unit(int size) const { return params_.sampling.method == Method::kBilinear ? size : 1; }

  // Map by map, in bands a little lower than the boxes, and from left to right within a band.
  void sort_regions() {
    double heights = 0;
    for (const PlacedRegion<Real>& region : regions_)
      heights += std::abs(region.y2 - region.y1) * unit(map_of(params_, region).height);
    band_rows_ = static_cast<int>(clamped<double>(heights / regions_.size() * 0.7, 1, 16));
    struct Key {
      uint64_t map, position;
      int64_t row;
    };
    std::vector<Key> keys;
    keys.reserve(regions_.size());
    for (const PlacedRegion<Real>& region : regions_) {
      const auto pixel = [](Real at) { return static_cast<uint64_t>(clamped<Real>(at, 0, 1e8)); };
      const FeatureMap& level = map_of(params_, region);
      const uint64_t map = static_cast<uint64_t>(region.image) * kMaxLevels + region.level;
      keys.push_back({region.kind == RegionKind::kValid ? map : ~uint64_t{0},
                      pixel(region.y2 * unit(level.height)) / band_rows_ << 32 |
                          pixel(region.x1 * unit(level.width)),
                      region.row});
    }
    std::sort(keys.begin(), keys.end(), [](const Key& a, const Key& b) {
      return std::tie(a.map, a.position) < std::tie(b.map, b.position);
    });
    std::vector<PlacedRegion<Real>> sorted;
    sorted.reserve(keys.size());
    for (const Key& key : keys) sorted.push_back(regions_[key.row]);
    regions_ = std::move(sorted);
  }

  Estimate estimate(const Region<Real>& region) const {
    const FeatureMap& map = map_of(params_, region);
    const Method method = params_.sampling.method;
    const int ratio = method == Method::kBilinear ? 1 : params_.sampling.ratio;
    const bool repeats_pixels = method == Method::kSampleMax || method == Method::kCornerMax;
    const auto taps = [&](Real from, Real to, int size, double bins) {
      const double extent = std::abs(clamped<Real>(to * unit(size), 0, size) -
                                     clamped<Real>(from * unit(size), 0, size));
      if (ratio == 0)
        return (repeats_pixels ? 4 : method == Method::kResize ? 2 : 1) * extent + 2 * bins;
      const double corners = 2 * ratio * bins;
      return repeats_pixels ? corners : std::min(corners, extent + 2 * bins);
    };
    const double y_taps = taps(region.y1, region.y2, map.height, params_.output_height);
    const double x_taps = taps(region.x1, region.x2, map.width, params_.output_width);
    constexpr double kTapCost = 50, kBoxCost = 500;
    // Scattered reads of a planar map each move a cache line.
    const double width =
        smaller<double>(std::abs(region.x2 - region.x1) * unit(map.width), map.width);
    const double x_reads =
        map.channel_stride == 1 ? x_taps : clamped(width + 8, x_taps, 4 * x_taps);
    return {y_taps * x_reads * params_.channels + kTapCost * (y_taps + x_taps) + kBoxCost,
            y_taps + x_taps};
  }

  void split() {
    double total_cost = 0;
    // A sample is enough to choose the number of workers and the size of the groups.
    const int64_t step = ceil_div<int64_t>(params_.box_count, 128);
    for (int64_t i = 0; i < params_.box_count; i += step)
      total_cost += step * estimate(regions_[i]).cost;
    workers_ =
        static_cast<int64_t>(clamped<double>(total_cost / kMinWorkerCost, 1, thread_count()));
    const int64_t wanted = workers_ > 1 ? workers_ * kTasksPerWorker : 1;

    // Tasks on a planar map share no memory if they differ in channels, and on an interleaved one
    // if they differ in boxes.
    const int64_t slabs = ceil_div(params_.channels, slab_channels_);
    const bool planar = params_.levels[0].channel_stride != 1;
    const int64_t wanted_groups = planar ? ceil_div(wanted, slabs) : wanted * kTasksPerWorker;
    form_groups(workers_ > 1 ? total_cost / wanted_groups : total_cost);
    const int64_t groups = group_starts_.size() - 1;
    const int64_t wanted_parts = planar && workers_ > 1 ? slabs : ceil_div(wanted, groups);
    channel_step_ = ceil_div(slabs, wanted_parts) * slab_channels_;
    channel_parts_ = ceil_div(params_.channels, channel_step_);
    row_parts_ =
        std::min<int64_t>(ceil_div(wanted, groups * channel_parts_), params_.output_height);
  }

  void form_groups(double group_cost) {
    Estimate group{};
    group_starts_ = {0};
    for (int64_t i = 0; i < params_.box_count; ++i) {
      const Estimate box = estimate(regions_[i]);
      group = {group.cost + box.cost, group.taps + box.taps};
      if (group.cost >= group_cost || group.taps >= kMaxGroupTaps || i + 1 == params_.box_count) {
        group_starts_.push_back(i + 1);
        group = {};
      }
    }
  }

  const Params& params_;
  const int64_t slab_channels_;
  std::vector<PlacedRegion<Real>> regions_;
  std::vector<int64_t> group_starts_;
  int band_rows_ = INT_MAX;
  int64_t workers_, channel_step_, channel_parts_, row_parts_;
};

}  // namespace torch_ops::region_pool
