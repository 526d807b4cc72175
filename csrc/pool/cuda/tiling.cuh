// Chooses the jobs' shape and how a block's threads share one. The sizes were fitted on an H100.
#pragma once

#include "pool/cuda/taps.cuh"

namespace torch_ops::pool::gpu {

template <class T, bool kInterleaved>
class Tiler {
 public:
  // Any image_maps must still be on the host.
  explicit Tiler(const Params& params) : params_(params), sampler_(traits_of(params.sampling)) {
    for (auto [map, end] = params.maps(); map != end; ++map) {
      map_height_ = larger(map_height_, map->height);
      map_width_ = larger(map_width_, map->width);
      small_offsets_ &= has_small_offsets<T>(*map);
    }
  }

  Tiling choose() {
    set_tile(1, 1);
    set_slab(1);
    if (!kInterleaved && params_.output.bins() * packs() <= kFewPacks) {
      const bool warps_suffice = tiles() * packs() <= kBlocksToFill * 2;
      tiling_.threads = may_have_wide_bins() && warps_suffice ? kWarp : 1;
      return tiling_;
    }

    tiling_.widest_bin = INT32_MAX;
    if (kInterleaved) {
      choose_interleaved();
    } else {
      choose_gathering();
    }
    // Even, so that what follows the taps in shared memory is aligned.
    tiling_.tap_capacity = round_up(static_cast<int>(smaller<double>(taps(), kMaxTaps)), 2);
    tiling_.may_leave_jobs =
        !has_tap_limit() || taps() > kMaxTaps || !small_offsets_ || tiling_.widest_bin < INT32_MAX;
    tiling_.threads = round_up(larger(tiling_.threads, tiling_.height + tiling_.width), kWarp);
    return tiling_;
  }

 private:
  static constexpr int kPack = kInterleaved ? kPackSize<T> : kGatheredChannels;
  static constexpr int kMaxTaps = (24 << 10) / sizeof(Tap<RealFor<T>>);
  static constexpr int kFewPacks = 8;  // per box: too few to repay a block and a table
  static constexpr int kMaxRun = 8, kWideBin = 16;

  // The size of each of the fewest equal parts of `size` that are at most `limit`.
  static int even_part(int size, int limit) { return ceil_div(size, ceil_div(size, limit)); }

  // Small blocks do best, since all of a block waits while one warp computes the taps.
  void choose_interleaved() {
    constexpr int kThreads = 128, kSlabPacks = 16;
    const int width = even_part(params_.output.width, kMaxTileSide);
    const int most_rows = width < params_.output.width ? 1 : kMaxTileSide / width;
    set_tile(even_part(params_.output.height, most_rows), width);
    const int bins = tiling_.bins.value();
    const int runs = tiling_.height * ceil_div(width, kMaxRun);
    int slab = kSlabPacks, threads = kThreads;
    while (2 * slab * runs <= kThreads) slab *= 2;
    // With few boxes, the largest one's chain of reads sets the time, so more threads share it.
    if (tiles() * packs() / slab < kBlocksToFill / 4) {
      slab /= 2;
      threads *= 2;
    }
    slab = set_slab(slab);
    set_run(width, ceil_div(bins * slab, threads));
    tiling_.neighbours = Divisor(slab);
    const int items = slab * tiling_.runs.value() * tiling_.height;
    tiling_.threads = larger(even_part(items, kTabledThreads<T, true>), bins);
  }

  void choose_gathering() {
    // Large tiles share their taps best, unless they are too few or the taps too many.
    for (const int side : {32, 16}) {
      const int width = even_part(params_.output.width, side);
      set_tile(even_part(params_.output.height, smaller(side * side / width, kMaxTileSide)), width);
      if (taps() <= kMaxTaps && tiles() * packs() >= kBlocksToFill / 2) break;
    }
    // In a narrow tile, runs would scatter a warp's reads over many planes.
    constexpr int kMinRunWidth = 12, kThreadsToFill = 128 << 10, kMaxRounds = 4;
    const double items = tiles() * packs() * tiling_.bins.value();
    set_run(tiling_.height, tiling_.width < kMinRunWidth ? 1 : items / kThreadsToFill);
    const int per_pack = tiling_.width * tiling_.runs.value();
    const int one_round = larger(kMaxThreads / per_pack, 1);
    const double rounds =
        clamped<double>(tiles() * packs() / one_round / kBlocksToFill, 1, kMaxRounds);
    const int slab = set_slab(one_round * static_cast<int>(rounds));
    tiling_.neighbours = Divisor(tiling_.width);
    tiling_.threads = even_part(slab * per_pack, kMaxThreads);

    // Few jobs last as long as their widest bin, which a warp gets through faster than a thread.
    const int widest = larger(kWideBin, slab * tiling_.bins.value() / 3);
    if (may_have_wide_bins(widest) && tiles() * packs() / slab <= 2 * kOneWave)
      tiling_.widest_bin = widest;
  }

  void set_tile(int height, int width) {
    tiling_.height = height;
    tiling_.width = width;
    tiling_.bins = Divisor(height * width);
    tiling_.across = Divisor<int64_t>(ceil_div(params_.output.width, width));
    tiling_.down = Divisor<int64_t>(ceil_div(params_.output.height, height));
  }

  int set_slab(int most_packs) {
    const auto slab = static_cast<int>(smaller<int64_t>(packs(), most_packs));
    tiling_.channel_step = slab * kPack;
    return slab;
  }

  void set_run(int side, double wanted) {
    tiling_.run = even_part(side, static_cast<int>(clamped<double>(wanted, 1, kMaxRun)));
    tiling_.runs = Divisor(ceil_div(side, tiling_.run));
  }

  int64_t packs() const { return ceil_div<int64_t>(params_.channels, kPack); }
  double tiles() const {
    return 1.0 * params_.box_count * tiling_.across.value() * tiling_.down.value();
  }

  bool may_have_wide_bins(int taps = kWideBin) const {
    return sampler_.is_adaptive() && map_width_ / params_.output.width > taps;
  }

  bool has_tap_limit() const { return !sampler_.is_adaptive() || sampler_.tiles_the_map; }

  // The sum of room_for_taps over a tile: its limit, or else enough for a box of twice the map.
  double taps() const {
    const auto along = [&](int tile, int bins, int size) -> double {
      if (!sampler_.is_adaptive()) return sampler_.taps_per_bin * tile;
      if (sampler_.tiles_the_map) return size + tile;
      return sampler_.taps_per_pixel * (2.0 * size / bins + 3) * tile;
    };
    return along(tiling_.height, params_.output.height, map_height_) +
           along(tiling_.width, params_.output.width, map_width_);
  }

  const Params& params_;
  const SamplerTraits sampler_;
  int map_height_ = 0, map_width_ = 0;  // the largest
  bool small_offsets_ = true;
  Tiling tiling_{};
};

}  // namespace torch_ops::pool::gpu
