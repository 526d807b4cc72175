// A row of the boxes argument, read and classified. Host and device.
#pragma once

#include <cmath>

#include "boxes/aligned.h"
#include "pool/params.h"

namespace torch_ops::pool {

// Finite coordinates are cut to this, so that no later product or difference overflows float32.
inline constexpr double kCoordinateLimit = 1e30;

enum class RegionKind : int8_t {
  kValid,
  kPadding,    // image -1: pools to zeros
  kNotFinite,  // pools to NaN
  kNoImage,    // an error on the CPU, NaN on CUDA
};

template <class Real>
struct Region {
  int64_t image;
  Upright<Real> box;  // scaled to the level
  RegionKind kind;
  int8_t level;
};

TORCH_OPS_INLINE double read_image_index(const BoxRows& rows, int64_t row) {
  return rows.indices.data ? rows.indices.at(row) : static_cast<double>(rows.image);
}

template <class Real>
TORCH_OPS_INLINE const FeatureMap& map_of(const Params& params, const Region<Real>& region) {
  return params.image_maps ? params.image_maps[region.image] : params.levels[region.level];
}

// A region along x, or along y.
template <class Real>
TORCH_OPS_INLINE Extent<Real> extent_of(const Params& params, const Region<Real>& region,
                                        bool along_y) {
  const FeatureMap& map = map_of(params, region);
  if (along_y) return {region.box.low[kY], region.box.high[kY], params.output.height, map.height};
  return {region.box.low[kX], region.box.high[kX], params.output.width, map.width};
}

// The FPN rule, rounded as torchvision's is. Of two equally near levels, the finer wins.
template <class Real>
TORCH_OPS_INLINE int8_t nearest_level(const Params& params, const Upright<Real>& box) {
  const Real area = (box.high[kX] - box.low[kX]) * (box.high[kY] - box.low[kY]);
  const Real size = std::sqrt(larger<Real>(area, 0)) / static_cast<Real>(params.canonical_scale);
  const Real ideal =
      std::floor(static_cast<Real>(params.canonical_level) + std::log2(size) + Real{1e-6});
  const Real wanted = clamped<Real>(ideal, -1024, 1024);
  int8_t best = 0;
  for (int8_t i = 1; i < params.level_count; ++i) {
    const Real level = params.levels[i].level, best_level = params.levels[best].level;
    const Real nearer_by = std::abs(best_level - wanted) - std::abs(level - wanted);
    if (nearer_by > 0 || (nearer_by == 0 && level < best_level)) best = i;
  }
  return best;
}

template <class Real, class From>
TORCH_OPS_INLINE Real limited(From value) {
  return static_cast<Real>(clamped<From>(value, -kCoordinateLimit, kCoordinateLimit));
}

template <class Real>
TORCH_OPS_INLINE Region<Real> read_region(const Params& params, const BoxRows& rows, int64_t row) {
  const auto box = Upright<double>::read(rows.corners, row, rows.first_column);
  Region<Real> region{};
  const double image = read_image_index(rows, row);
  const bool in_batch = image >= 0 && image < static_cast<double>(params.images);
  if (image == -1) {
    region.kind = RegionKind::kPadding;
  } else if (!box.is_finite()) {
    region.kind = RegionKind::kNotFinite;
  } else if (!in_batch || static_cast<double>(static_cast<int64_t>(image)) != image) {
    region.kind = RegionKind::kNoImage;
  } else {
    region.image = static_cast<int64_t>(image);
    TORCH_OPS_UNROLL
    for (int column = 0; column < 4; ++column) region.box[column] = limited<Real>(box[column]);
    if (params.level_count > 1) region.level = nearest_level(params, region.box);
    const Real scale = limited<Real>(params.levels[region.level].scale);
    TORCH_OPS_UNROLL
    for (int column = 0; column < 4; ++column)
      region.box[column] = limited<Real>(region.box[column] * scale);
  }
  return region;
}

// What fills the output of a region that is not valid.
template <class Real>
TORCH_OPS_INLINE Real filler(RegionKind kind) {
  return kind == RegionKind::kPadding ? Real{0} : Real{NAN};
}

}  // namespace torch_ops::pool
