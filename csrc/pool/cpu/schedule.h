// Splits a call into tasks of similar cost: a group of nearby boxes, by channels, by output rows.
#pragma once

#include <algorithm>
#include <vector>

#include "core/threads.h"
#include "pool/cpu/across.h"
#include "pool/cpu/regions.h"
#include "pool/cpu/route.h"

namespace torch_ops::pool {

struct Task {
  Range<int64_t> boxes;  // positions in Schedule::regions()
  Range<int64_t> channels;
  Range<int> rows;
};

template <class Real>
class Schedule {
 public:
  Schedule(const Params& params, const Regions<Real>& regions, bool may_go_across = false)
      : params_(params),
        sampler_(traits_of(params.sampling)),
        regions_(regions),
        slab_channels_(best_slab(params)) {
    split(may_go_across);
  }

  const Regions<Real>& regions() const { return regions_; }
  // Planar maps are read this many channels at a time.
  int64_t slab_channels() const { return slab_channels_; }
  bool goes_across() const { return goes_across_; }
  int64_t workers() const { return workers_; }

  int64_t task_count() const {
    return static_cast<int64_t>(group_starts_.size() - 1) * channel_parts_ * row_parts_;
  }

  // A group's tasks are consecutive, so that a worker seldom has to plan other boxes.
  Task task(int64_t index) const {
    const int64_t group = index / (channel_parts_ * row_parts_);
    const int64_t channel = index / row_parts_ % channel_parts_ * channel_step_;
    const int64_t part = index % row_parts_, height = params_.output.height;
    return {{group_starts_[group], group_starts_[group + 1]},
            {channel, std::min(channel + channel_step_, params_.channels)},
            {static_cast<int>(part * height / row_parts_),
             static_cast<int>((part + 1) * height / row_parts_)}};
  }

 private:
  static constexpr double kMaxGroupTaps = 1 << 17;
  static constexpr int64_t kTasksPerWorker = 4;
  static constexpr int64_t kWidestVector = 16;  // lanes

  struct Estimate {
    double cost;
    double taps;  // an upper bound
  };

  // Wider slabs spread each box's fixed costs, as long as a slab's bins stay in L1. Narrower ones
  // stage a large map faster.
  static int64_t best_slab(const Params& params) {
    const double pixels = 1.0 * params.images * params.levels[0].height * params.levels[0].width;
    constexpr double kMuchOverlap = 4, kWideSlabBytes = 24 << 10, kNarrowSlabBytes = 8 << 10;
    constexpr int64_t kNarrowestSlab = 32;
    const bool much_overlap = params.box_count * params.output.bins() > kMuchOverlap * pixels;
    const double most_bytes = much_overlap ? kWideSlabBytes : kNarrowSlabBytes;
    int64_t slab = kWidestSlab;
    while (slab > kNarrowestSlab && 1.0 * slab * params.output.bins() * sizeof(Real) > most_bytes)
      slab /= 2;
    return slab;
  }

  Estimate estimate(const Region<Real>& region) const {
    const auto taps = [&](Extent<Real> along) -> double {
      const double pixels = std::abs(clamped<Real>(along.to, 0, along.pixels) -
                                     clamped<Real>(along.from, 0, along.pixels));
      if (sampler_.is_adaptive()) return sampler_.taps_per_pixel * pixels + 2.0 * along.bins;
      const double most = 1.0 * sampler_.taps_per_bin * along.bins;
      return sampler_.repeats_pixels ? most : std::min(most, pixels + 2.0 * along.bins);
    };
    const Extent<Real> columns = regions_.in_pixels(region, false);
    const double y_taps = taps(regions_.in_pixels(region, true)), x_taps = taps(columns);
    const double width = smaller<double>(std::abs(columns.to - columns.from), columns.pixels);
    const double x_reads =
        map_of(params_, region).channel_stride == 1
            ? x_taps
            : clamped(width + cost::kPlanarOverhang, x_taps, cost::kScatteredTap * x_taps);
    return {
        y_taps * x_reads * params_.channels + cost::kPlanTap * (y_taps + x_taps) + cost::kPlanBox,
        y_taps + x_taps};
  }

  // A sample is enough to choose the number of workers and the size of the groups.
  template <class Visit>
  void for_each_sample(Visit visit) const {
    constexpr int64_t kSamples = 128;
    const int64_t step = ceil_div(params_.box_count, kSamples);
    for (int64_t i = 0; i < params_.box_count; i += step) visit(regions_[i], step);
  }

  // Lanes wait for the one with the most taps, so a few boxes at a time count as their largest.
  void weigh_going_across(double& total_cost) {
    constexpr int kTogether = 8;
    const LaneLimits<Real> limits(params_);
    const Destination& output = params_.output;
    double across = 0, taps[2] = {};
    int64_t waiting = 0;
    const auto add_lanes = [&](int64_t weight) {
      across += weight * kTogether *
                (cost::kAcrossBox + cost::kAcrossSide * (output.height + output.width) +
                 cost::kAcrossPixel * taps[kX] * taps[kY] * output.bins() * params_.channels);
      taps[kX] = taps[kY] = waiting = 0;
    };
    int64_t step = 0;
    for_each_sample([&](const Region<Real>& region, int64_t weight) {
      step = weight;
      if (!limits.admit(region)) {
        across += weight * 2 * estimate(region).cost;
        return;
      }
      for (const int axis : {kX, kY}) {
        const Extent<Real> along = extent_of(params_, region, axis == kY);
        const double pixels = (along.to - along.from) / along.bins + 2;
        taps[axis] = larger(taps[axis], sampler_.is_adaptive()
                                            ? pixels
                                            : smaller<double>(pixels, sampler_.taps_per_bin));
      }
      if (++waiting == kTogether) add_lanes(weight);
    });
    if (waiting > 0) add_lanes(step);
    const Route forced = forced_route.load(std::memory_order_relaxed);
    goes_across_ = forced == Route::kCheapest ? across < total_cost : forced == Route::kAcross;
    if (forced == Route::kAcross) ++forced_runs;
    if (goes_across_) total_cost = across;
  }

  void split(bool may_go_across) {
    double total_cost = 0;
    for_each_sample([&](const Region<Real>& region, int64_t weight) {
      total_cost += weight * estimate(region).cost;
    });
    if (may_go_across) weigh_going_across(total_cost);
    workers_ =
        static_cast<int64_t>(clamped<double>(total_cost / cost::kWakeThread, 1, thread_count()));
    const int64_t wanted = workers_ > 1 ? workers_ * kTasksPerWorker : 1;

    // Tasks on a planar map share no memory if they differ in channels, and on an interleaved one
    // if they differ in boxes.
    const int64_t slabs = ceil_div(params_.channels, slab_channels_);
    const bool planar = params_.levels[0].channel_stride != 1;
    const int64_t wanted_groups = planar ? ceil_div(wanted, slabs) : wanted * kTasksPerWorker;
    form_groups(total_cost, workers_ > 1 ? wanted_groups : 1);
    const int64_t groups = group_starts_.size() - 1;
    const int64_t wanted_parts = planar && workers_ > 1 ? slabs : ceil_div(wanted, groups);
    channel_step_ = ceil_div(slabs, wanted_parts) * slab_channels_;
    channel_parts_ = ceil_div(params_.channels, channel_step_);
    row_parts_ =
        std::min<int64_t>(ceil_div(wanted, groups * channel_parts_), params_.output.height);
  }

  void form_groups(double total_cost, int64_t count) {
    group_starts_ = {0};
    if (goes_across_) {
      const int64_t size = round_up<int64_t>(ceil_div(params_.box_count, count), kWidestVector);
      for_each_part(Range<int64_t>{0, params_.box_count}, size,
                    [&](Range<int64_t> group) { group_starts_.push_back(group.end); });
      return;
    }
    const double group_cost = total_cost / count;
    Estimate group{};
    for (int64_t i = 0; i < params_.box_count; ++i) {
      const Estimate box = estimate(regions_[i]);
      group.cost += box.cost;
      group.taps += box.taps;
      if (group.cost >= group_cost || group.taps >= kMaxGroupTaps || i + 1 == params_.box_count) {
        group_starts_.push_back(i + 1);
        group = {};
      }
    }
  }

  const Params& params_;
  const SamplerTraits sampler_;
  const Regions<Real>& regions_;
  const int64_t slab_channels_;
  std::vector<int64_t> group_starts_;
  bool goes_across_ = false;
  int64_t workers_, channel_step_, channel_parts_, row_parts_;
};

}  // namespace torch_ops::pool
