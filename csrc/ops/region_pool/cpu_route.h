// Chooses how a run of boxes reads its map. The costs are in rough cycles, fitted by timing.
#pragma once

#include <climits>
#include <cmath>

#include "ops/region_pool/params.h"

namespace torch_ops::region_pool {

inline constexpr int64_t kWidestSlab = 256;  // channels

// All routes add the same numbers in the same order, so the choice never shows in the result.
enum class Route {
  kFill,         // padding and boxes that are not finite
  kDirect,       // a bin at a time: too little work to set anything up for
  kInterleaved,  // vectors along the channels of a channels_last map
  kStaged,       // the same, on rows transposed once for many overlapping boxes
  kPlanar,       // vectors along x
  kPacked,       // vectors along the rows of an image with a few interleaved channels
  kScalar,       // any strides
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

inline Range<int> merged(Range<int> a, Range<int> b) {
  return {smaller(a.begin, b.begin), larger(a.end, b.end)};
}

// What the boxes of a run read.
struct Footprint {
  Range<int> rows{INT_MAX, 0}, columns{INT_MAX, 0};
  int tallest = 1;
  // Sums over the boxes. A block is a vector's worth of columns.
  double y_taps = 0, x_taps = 0, distinct_rows = 0, distinct_columns = 0, blocks = 0,
         row_blocks = 0;

  void add(Range<int> y_pixels, double y_count, Range<int> x_pixels, double x_count, int lanes) {
    if (y_pixels.size() > 0) rows = merged(rows, y_pixels);
    if (x_pixels.size() > 0) columns = merged(columns, x_pixels);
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

struct Router {
  const Params& params;
  int lanes, real_bytes, band_rows;
  int64_t staging_bytes;  // of one worker

  void choose(Run& run, const Footprint& reads) const {
    const FeatureMap& map = *run.map;
    if (map.channel_stride == 1 && params.channels >= lanes) {
      run.route = Route::kInterleaved;
      run.slab_channels = kWidestSlab;
      return;
    }
    if (staging_pays(reads) && fit_ring(run, reads)) {
      run.route = Route::kStaged;
      return;
    }

    const double count = run.boxes.size(), channels = params.channels,
                 height = params.output_height;
    const double y_taps = reads.y_taps / count, blocks = reads.blocks / count,
                 setup = 500 + 20 * (height + params.output_width);
    const double walks = channels == 1 ? 1 : 2 * std::ceil(channels * real_bytes / 16);
    double least = walks * (y_taps * reads.x_taps / count + 8.0 * params.bins());
    run.route = Route::kDirect;
    const auto consider = [&](Route route, double cost_per_channel) {
      if (const double cost = setup + channels * cost_per_channel; cost < least) {
        least = cost;
        run.route = route;
      }
    };
    consider(Route::kScalar, y_taps * reads.distinct_columns / count + 2.0 * params.bins());
    if (map.width < lanes) return;
    if (map.column_stride == 1) {
      consider(Route::kPlanar, blocks * (y_taps + 6 * height));
    } else if (map.channel_stride == 1 && map.column_stride == params.channels) {
      consider(Route::kPacked, blocks * (y_taps + 4 * larger<double>(height, lanes)));
    }
  }

  // Staging transposes the rows under the boxes once; the planar route transposes each box's own
  // reduced rows.
  bool staging_pays(const Footprint& reads) const {
    if (4 * params.channels < 3 * lanes || reads.rows.end == 0 || reads.columns.end == 0)
      return false;
    const double staged_pixels =
        smaller<double>(reads.distinct_rows, reads.rows.size()) * reads.columns.size();
    return reads.row_blocks * lanes * params.channels > 2 * staged_pixels * padded_channels();
  }

  // Narrows the slab until the ring fits, and returns whether it then does.
  bool fit_ring(Run& run, const Footprint& reads) const {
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

}  // namespace torch_ops::region_pool
