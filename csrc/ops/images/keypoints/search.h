// Finding the maximum of a heatmap's bicubic enlargement without building it. Host and device.
//
// The map's own pixels are nodes, and the enlarged pixels among four of them form a cell. No value
// in a cell exceeds the largest bound of its nodes (bound.h). The search starts around the node
// with the largest bound, and then visits only the cells that could beat the best so far. Their
// order does not show in the result.
#pragma once

#include "ops/images/keypoints/params.h"

namespace torch_ops::keypoints {

// Relative to the values, more than their interpolation is ever rounded by.
inline constexpr float kRounding = 0x1p-18f;

// A scan tries this many pixels along an axis. A cell that has more is searched coarse to fine.
inline constexpr int kScanSide = 64;

// Each scan is four times finer than the last, so these reach 1/4096 of a cell. Nearer to a peak
// than that, values differ by less than float32 can tell.
inline constexpr int kMaxScans = 4;

template <class Real>
struct Peak {
  Real value;
  int y, x;

  static TORCH_OPS_INLINE Peak none() { return {-INFINITY, INT32_MAX, INT32_MAX}; }

  // As argmax has it: NaN is largest, and the first of equals wins.
  TORCH_OPS_INLINE void offer(Peak other) {
    const bool is_nan = value != value, other_is_nan = other.value != other.value;
    const bool is_tie = other.value == value || (is_nan && other_is_nan);
    const bool is_earlier = other.y < y || (other.y == y && other.x < x);
    if (is_tie ? is_earlier : other_is_nan || other.value > value) *this = other;
  }
};

// Evenly spaced pixels of the enlarged map.
struct Lattice {
  int first, step, count;

  static TORCH_OPS_INLINE Lattice across(Range<int> pixels) {
    const int step = ceil_div(pixels.size(), kScanSide);
    return {pixels.begin, step, ceil_div(pixels.size(), step)};
  }

  TORCH_OPS_INLINE int operator[](int index) const { return first + index * step; }

  // What a finer scan takes. Several steps, since a slanted ridge can pass between the points.
  TORCH_OPS_INLINE Range<int> around(int pixel, Range<int> within) const {
    const int reach = step > 1 ? 8 * step : kScanSide;
    return {larger(pixel - reach, within.begin), smaller(pixel + reach, within.end)};
  }
};

// scan(ys, xs) gives the Peak of two Lattices.
TORCH_OPS_EITHER_SIDE
template <class Scan>
TORCH_OPS_INLINE auto peak_within(Range<int> rows, Range<int> columns, Scan scan) {
  auto best = decltype(scan(Lattice{}, Lattice{}))::none();
  for (int scans = 1;; ++scans) {
    const Lattice ys = Lattice::across(rows), xs = Lattice::across(columns);
    best.offer(scan(ys, xs));
    if (scans == kMaxScans || (ys.step == 1 && xs.step == 1)) return best;
    rows = ys.around(best.y, rows);
    columns = xs.around(best.x, columns);
  }
}

// A box along one axis.
template <class Real>
struct Side {
  resample::Axis<Real> axis;  // from nodes to enlarged pixels
  float origin, pixel_size;

  // In torchvision's order of operations.
  template <class Coordinate>
  static TORCH_OPS_INLINE Side between(Coordinate from, Coordinate to, int nodes) {
    constexpr Coordinate kLimit = 1e30, kMaxPixels = 1 << 23;  // float32 holds their centres
    from = clamped(from, -kLimit, kLimit);
    const Coordinate length = larger<Coordinate>(clamped(to, -kLimit, kLimit) - from, 1);
    const Coordinate pixels = smaller(std::ceil(length), kMaxPixels);
    return {{nodes, static_cast<int>(pixels)},
            static_cast<float>(from),
            static_cast<float>(length / pixels)};
  }

  TORCH_OPS_INLINE float coordinate(int pixel) const {
    return (pixel + 0.5f) * pixel_size + origin;
  }

  TORCH_OPS_INLINE int node(int index) const { return clamped(index, 0, axis.source - 1); }

  // The first pixel of this cell or a later one. Cells run from -1 to the last node.
  TORCH_OPS_INLINE int start_of(int cell) const {
    if (cell >= axis.source) return axis.target;
    int pixel = clamped(static_cast<int>((cell + Real{0.5}) / axis.scale), 0, axis.target);
    while (pixel > 0 && axis.cubic(pixel - 1).cell >= cell) --pixel;
    while (pixel < axis.target && axis.cubic(pixel).cell < cell) ++pixel;
    return pixel;
  }

  // The pixels of the two cells that meet at a node, or else a pixel near it.
  TORCH_OPS_INLINE Range<int> around(int node) const {
    const int first = smaller(start_of(node - 1), axis.target - 1);
    return {first, larger(start_of(node + 1), first + 1)};
  }

  TORCH_OPS_INLINE bool has_large_cells() const {
    return axis.target > int64_t{kScanSide} * axis.source;
  }
};

template <class Real>
struct Frame {
  Side<Real> y, x;
  bool is_finite;

  static TORCH_OPS_INLINE Frame of(const Params& params, int64_t index) {
    const auto box = Upright<double>::read(params.boxes, index);
    if (!box.is_finite()) return {};
    const auto side = [&](int axis, int nodes) {
      const double from = box.low[axis], to = box.high[axis];
      if (params.boxes.dtype == DType::kFloat64) return Side<Real>::between(from, to, nodes);
      return Side<Real>::between(static_cast<float>(from), static_cast<float>(to), nodes);
    };
    return {side(kY, params.maps.height), side(kX, params.maps.width), true};
  }

  TORCH_OPS_INLINE bool has_large_cells() const {
    return y.has_large_cells() || x.has_large_cells();
  }

  TORCH_OPS_INLINE void write(const Params& params, int64_t map, Peak<Real> peak) const {
    float* const point = params.points + 3 * map;
    point[0] = is_finite ? x.coordinate(peak.x) : NAN;
    point[1] = is_finite ? y.coordinate(peak.y) : NAN;
    point[2] = is_finite ? 1 : NAN;
    params.scores[map] = is_finite ? static_cast<float>(peak.value) : NAN;
  }
};

// The best pixel so far, and which cells are still worth a visit.
template <class Real>
struct Search {
  Peak<Real> best;
  Real least;  // of their bounds

  // In a huge box, a flat map would have every cell searched for the sake of rounding errors.
  static TORCH_OPS_INLINE Search from(Peak<Real> first, const Frame<Real>& frame) {
    const bool forgives_rounding = frame.has_large_cells() && is_finite(first.value);
    return {first, forgives_rounding ? first.value + 2 * kRounding * std::abs(first.value)
                                     : Real{-INFINITY}};
  }

  // `top` is the cell's first row of pixels.
  TORCH_OPS_INLINE bool is_promising(Real bound, int top) const {
    const Real value = best.value == best.value ? best.value : Real{INFINITY};
    return bound >= least && (bound > value || (bound == value && top <= best.y));
  }
};

}  // namespace torch_ops::keypoints
