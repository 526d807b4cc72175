// Chooses how a run of boxes reads its map.
#pragma once

#include <climits>
#include <cmath>

#include "pool/cpu/costs.h"
#include "pool/cpu/pixels.h"
#include "pool/cpu/routes.h"

namespace torch_ops::pool {

inline constexpr int64_t kNarrowestSlab = 32, kWidestSlab = 256;  // channels
inline constexpr int64_t kTransposedTileBytes = 64 << 10;

// The widest in which a box's bins take no more than `bytes`, or else the narrowest.
inline int64_t slab_within(const Params& params, int64_t real_bytes, int64_t bytes) {
  int64_t slab = kWidestSlab;
  while (slab > kNarrowestSlab && 1.0 * slab * params.output.bins() * real_bytes > bytes) slab /= 2;
  return slab;
}

inline constexpr int64_t kMinStagingBytes = 1 << 20, kMaxStagingBytes = 8 << 20;

// Of one worker. Together, they stage no more than one image's map.
inline int64_t staging_bytes_for(const Params& params, int64_t workers) {
  const FeatureMap& map = params.levels[0];
  const double map_bytes = 1.0 * params.channels * map.height * map.width * bytes_of(params.dtype);
  return static_cast<int64_t>(
      clamped<double>(map_bytes / workers, kMinStagingBytes, kMaxStagingBytes));
}

// Consecutive boxes on one image of one level.
struct BoxRun {
  Range<size_t> boxes;
  const FeatureMap* map;
  int64_t image;
  Route route;
  int64_t slab_channels;  // how many are read at a time
  Range<int> x_pixels;    // of all its boxes
  int staged_rows;        // a power of two
};

// What the boxes of a run read.
struct Footprint {
  Range<int> rows{INT_MAX, 0}, columns{INT_MAX, 0};
  int tallest = 1;
  // Sums over the boxes. A block is a vector's worth of columns.
  double y_taps = 0, x_taps = 0, distinct_rows = 0, distinct_columns = 0, blocks = 0,
         row_blocks = 0;

  bool is_empty() const { return rows.end == 0 || columns.end == 0; }

  double staged_pixels() const {
    return smaller<double>(distinct_rows, rows.size()) *
           larger<double>(columns.size(), cost::kStagedRow);
  }

  void add(Range<int> y_pixels, double y_count, Range<int> x_pixels, double x_count, int lanes) {
    if (y_pixels.size() > 0) rows = hull(rows, y_pixels);
    if (x_pixels.size() > 0) columns = hull(columns, x_pixels);
    tallest = larger(tallest, y_pixels.size());
    const double own_blocks = smaller<double>(ceil_div(x_pixels.size(), lanes), (x_count + 1) / 2);
    y_taps += y_count;
    x_taps += x_count;
    distinct_rows += smaller<double>(y_count, y_pixels.size());
    distinct_columns += smaller<double>(x_count, x_pixels.size());
    blocks += own_blocks;
    row_blocks += y_count * own_blocks;
  }
};

// Of a box whose bins read this many pixels of each channel.
inline double direct_cost(const Params& params, int64_t real_bytes, double pixels) {
  const int64_t pieces = ceil_div<int64_t>(params.channels * real_bytes, cost::kPieceBytes);
  const double walks = params.channels == 1 ? 1 : cost::kDirectPiece * pieces;
  return walks * (pixels + cost::kDirectBin * params.output.bins());
}

// Of a box in a lane, if the longest bins of all lanes have this many pixels.
inline double across_cost(const Params& params, double bin_pixels) {
  using namespace cost;
  const Destination& output = params.output;
  return kAcrossBox + kAcrossSide * (output.height + output.width) +
         output.bins() *
             (kAcrossBin + params.channels * (kAcrossValue + kAcrossPixel * bin_pixels));
}

// Of a box of few channels on the cheapest route that needs a plan.
inline double planned_cost(const Params& params, int64_t real_bytes, double y_taps, double x_taps) {
  using namespace cost;
  const Destination& output = params.output;
  const double by_vectors =
      kLinesBox + kLinesSide * (output.height + output.width) +
      params.channels * (kVectorValue * output.bins() + kVectorPixel * y_taps * x_taps);
  return kSmallBox + kSmallTap * (y_taps + x_taps) +
         smaller(by_vectors, direct_cost(params, real_bytes, y_taps * x_taps));
}

struct Router {
  const Params& params;
  int lanes, real_bytes, band_rows;
  int64_t staging_bytes;  // of one worker

  void choose(BoxRun& run, const Footprint& reads) const {
    if (!take_forced(run, reads) && !take(Route::kInterleaved, run, reads) &&
        !(staging_pays(reads) && take(Route::kStaged, run, reads))) {
      run.route = cheapest_by_planes(run, reads);
    }
  }

  bool take_forced(BoxRun& run, const Footprint& reads) const {
    const Route forced = forced_route.load(std::memory_order_relaxed);
    if (forced < Route::kDirect || !take(forced, run, reads)) return false;
    ++forced_runs;
    return true;
  }

  // Sets the run up for a route, unless its map rules that out.
  bool take(Route route, BoxRun& run, const Footprint& reads) const {
    if (!fits(route, *run.map) || (route == Route::kStaged && !fit_ring(run, reads))) return false;
    if (route == Route::kInterleaved) run.slab_channels = interleaved_slab();
    run.route = route;
    return true;
  }

  // Whole pixels are read fastest, but a box that is transposed should fit one tile.
  int64_t interleaved_slab() const {
    if (params.output.channels_last) return 4 * kWidestSlab;
    return slab_within(params, real_bytes, kTransposedTileBytes);
  }

  bool fits(Route route, const FeatureMap& map) const {
    if (route == Route::kInterleaved) return map.channel_stride == 1 && params.channels >= lanes;
    if (route == Route::kPlanar) return map.width >= lanes && map.column_stride == 1;
    if (route != Route::kPacked) return true;
    return map.width >= lanes && map.channel_stride == 1 && map.column_stride == params.channels &&
           params.channels > 1 && params.channels < lanes;
  }

  // Among the routes whose vectors do not run along many channels. The costs are a mean box's.
  Route cheapest_by_planes(const BoxRun& run, const Footprint& reads) const {
    using namespace cost;
    const double count = run.boxes.size(), channels = params.channels;
    const double height = params.output.height, bins = params.output.bins();
    const double y_taps = reads.y_taps / count, blocks = reads.blocks / count;
    const double setup = kLinesBox + kLinesSide * (height + params.output.width);

    Route cheapest = Route::kDirect;
    double least = direct_cost(params, real_bytes, y_taps * reads.x_taps / count);
    const auto consider = [&](Route route, double per_channel) {
      const double total = setup + channels * per_channel;
      if (total >= least || !fits(route, *run.map)) return;
      least = total;
      cheapest = route;
    };
    consider(Route::kScalar, y_taps * reads.distinct_columns / count + kScalarBin * bins);
    consider(Route::kPlanar, blocks * (y_taps + kPlanarRowBlock * height));
    consider(Route::kPacked, blocks * (y_taps + kPackedRowBlock * larger<double>(height, lanes)));
    return cheapest;
  }

  // Staging transposes the rows under the boxes once; the planar route transposes each box's own
  // reduced rows.
  bool staging_pays(const Footprint& reads) const {
    if (params.channels < cost::kStagedLanes * lanes || reads.is_empty()) return false;
    return reads.row_blocks * lanes * params.channels >
           cost::kStagedPixel * reads.staged_pixels() * padded_channels();
  }

  // Narrows the slab until the ring fits, and returns whether it then does.
  bool fit_ring(BoxRun& run, const Footprint& reads) const {
    if (reads.is_empty()) return false;
    // A lower ring would have to stage some rows twice.
    const int rows = reads.rows.size(),
              wanted = smaller(reads.tallest + smaller(band_rows, rows), rows);
    for (run.staged_rows = 1; run.staged_rows < wanted;) run.staged_rows *= 2;
    run.x_pixels = reads.columns;
    const double channel_bytes = 1.0 * run.staged_rows * reads.columns.size() * real_bytes;
    for (int64_t slab = run.slab_channels; slab >= lanes; slab /= 2) {
      if (channel_bytes * smaller(slab, padded_channels()) > staging_bytes) continue;
      run.slab_channels = slab;
      return true;
    }
    return false;
  }

  int64_t padded_channels() const { return round_up<int64_t>(params.channels, lanes); }
};

}  // namespace torch_ops::pool
