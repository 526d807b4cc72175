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
    double taps;
  };

  // Wider slabs spread each box's fixed costs, as long as a slab's bins stay in L1. Narrower ones
  // stage a large map faster.
  static int64_t best_slab(const Params& params) {
    const double pixels = 1.0 * params.images * params.levels[0].height * params.levels[0].width;
    constexpr int64_t kMuchOverlap = 4, kWideSlabBytes = 24 << 10, kNarrowSlabBytes = 8 << 10;
    const bool much_overlap = params.box_count * params.output.bins() > kMuchOverlap * pixels;
    return slab_within(params, sizeof(Real), much_overlap ? kWideSlabBytes : kNarrowSlabBytes);
  }

  // An upper bound.
  double taps(Extent<Real> along) const {
    const double pixels = std::abs(clamped<Real>(along.to, 0, along.pixels) -
                                   clamped<Real>(along.from, 0, along.pixels));
    if (sampler_.is_adaptive()) return sampler_.taps_per_pixel * pixels + 2.0 * along.bins;
    const double most = 1.0 * sampler_.taps_per_bin * along.bins;
    return sampler_.repeats_pixels ? most : std::min(most, pixels + 2.0 * along.bins);
  }

  Estimate estimate(const Region<Real>& region) const {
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
  int64_t sample_step() const { return ceil_div<int64_t>(params_.box_count, 128); }

  template <class Visit>
  void for_each_sample(Visit visit) const {
    for (int64_t i = 0; i < params_.box_count; i += sample_step()) visit(regions_[i]);
  }

  // If the boxes are to go across, lowers the total to what they then cost.
  void weigh_going_across(double& total_cost) {
    // Lanes wait for the one with the most taps, so a few boxes at a time count as their largest.
    constexpr int kTogether = 8;
    const LaneLimits<Real> limits(params_);
    double across = 0, planned = 0, most_rows = 0, most_columns = 0;
    int64_t lanes = 0;
    const auto add_lanes = [&] {
      across += kTogether * sample_step() * across_cost(params_, most_rows * most_columns);
      most_rows = most_columns = lanes = 0;
    };
    for_each_sample([&](const Region<Real>& region) {
      const auto own_taps = [&](bool along_y) {
        const Extent<Real> along = extent_of(params_, region, along_y);
        return smaller(taps(along), 1.0 * along.bins * along.pixels);
      };
      const double y_taps = own_taps(true), x_taps = own_taps(false);
      const double own_cost = sample_step() * planned_cost(params_, sizeof(Real), y_taps, x_taps);
      planned += own_cost;
      if (!limits.admit(region)) {
        across += 2 * own_cost;  // alone, it shares nothing with its neighbours
        return;
      }
      most_rows = larger(most_rows, y_taps / params_.output.height);
      most_columns = larger(most_columns, x_taps / params_.output.width);
      if (++lanes == kTogether) add_lanes();
    });
    if (lanes > 0) add_lanes();
    goes_across_ = chooses(Route::kAcross, [&] { return across < planned; });
    if (goes_across_) total_cost = across;
  }

  void split(bool may_go_across) {
    double total_cost = 0;
    for_each_sample(
        [&](const Region<Real>& region) { total_cost += sample_step() * estimate(region).cost; });
    if (may_go_across) weigh_going_across(total_cost);
    workers_ =
        static_cast<int64_t>(clamped<double>(total_cost / cost::kWakeThread, 1, thread_count()));

    // Tasks on a planar map share no memory if they differ in channels, and on an interleaved one
    // if they differ in boxes.
    const int64_t slabs = ceil_div(params_.channels, slab_channels_);
    const bool planar = params_.levels[0].channel_stride != 1;
    // Each further group stages the rows at its edges again.
    const int64_t per_worker = planar && slabs > 1 && workers_ > 4 ? 2 : kTasksPerWorker;
    const int64_t wanted = workers_ > 1 ? workers_ * per_worker : 1;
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
