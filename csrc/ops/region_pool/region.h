// A row of the boxes argument, read and classified. Host and device.
#pragma once

#include <cmath>

#include "ops/region_pool/params.h"

namespace torch_ops::region_pool {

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
  Real x1, y1, x2, y2;  // scaled to the level
  RegionKind kind;
  int8_t level;
};

TORCH_OPS_INLINE double read_image_index(const BoxRows& rows, int64_t row) {
  return rows.indices ? read_number(rows.indices, rows.index_type, row * rows.index_stride)
                      : static_cast<double>(rows.image);
}

template <class Real, class From>
TORCH_OPS_INLINE Real limited(From value) {
  return static_cast<Real>(clamped<From>(value, -kCoordinateLimit, kCoordinateLimit));
}

template <class Real>
TORCH_OPS_INLINE Region<Real> read_region(const Params& params, const BoxRows& rows, int64_t row) {
  Real corners[4];
  bool finite = true;
  for (int i = 0; i < 4; ++i) {
    const double corner =
        read_number(rows.corners, rows.corner_type,
                    rows.first_corner + row * rows.row_stride + i * rows.column_stride);
    finite &= corner - corner == 0;
    corners[i] = limited<Real>(corner);
  }

  Region<Real> region{};
  const double image = read_image_index(rows, row);
  const bool in_batch = image >= 0 && image < static_cast<double>(params.images);
  if (image == -1) {
    region.kind = RegionKind::kPadding;
  } else if (!finite) {
    region.kind = RegionKind::kNotFinite;
  } else if (!in_batch || static_cast<double>(static_cast<int64_t>(image)) != image) {
    region.kind = RegionKind::kNoImage;
  } else {
    region.image = static_cast<int64_t>(image);
    const Real scale = limited<Real>(params.levels[region.level].scale);
    region.x1 = limited<Real>(corners[0] * scale);
    region.y1 = limited<Real>(corners[1] * scale);
    region.x2 = limited<Real>(corners[2] * scale);
    region.y2 = limited<Real>(corners[3] * scale);
  }
  return region;
}

// What fills the output of a region that is not valid.
template <class Real>
TORCH_OPS_INLINE Real filler(RegionKind kind) {
  return kind == RegionKind::kPadding ? Real{0} : Real{NAN};
}

}  // namespace torch_ops::region_pool
