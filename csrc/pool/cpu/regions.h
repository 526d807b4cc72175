// Reads a call's boxes, and puts neighbours together so that they share what is in cache.
#pragma once

#include <algorithm>
#include <climits>
#include <vector>

#include "core/sort.h"
#include "pool/cpu/costs.h"
#include "pool/region.h"
#include "pool/samplers.h"

namespace torch_ops::pool {

template <class Real>
struct PlacedRegion : Region<Real> {
  int64_t row;  // of the output
};

template <class Real>
class Regions {
 public:
  Regions(const Check& check, const Params& params, const std::vector<BoxRows>& boxes)
      : Regions(check, params, boxes, [&](const BoxRows& rows, int64_t row) {
          return read_region<Real>(params, rows, row);
        }) {}

  // read_row(rows, row) gives a Region, and is called in the order of the output.
  template <class ReadRow>
  Regions(const Check& check, const Params& params, const std::vector<BoxRows>& boxes,
          ReadRow read_row)
      : params_(params), is_relative_(traits_of(params.sampling).is_relative) {
    read(check, boxes, read_row);
    if (params.channels >= cost::kSortedChannels &&
        params.channels * params.output.bins() >= cost::kSortedValues)
      sort();
  }

  const PlacedRegion<Real>& operator[](int64_t position) const { return regions_[position]; }

  // No box ends this many rows above an earlier one on its map.
  int band_rows() const { return band_rows_; }

  TORCH_OPS_INLINE Extent<Real> in_pixels(const Region<Real>& region, bool along_y) const {
    const Extent<Real> extent = extent_of(params_, region, along_y);
    const Real unit = is_relative_ ? extent.pixels : 1;
    return {extent.from * unit, extent.to * unit, extent.bins, extent.pixels};
  }

 private:
  template <class ReadRow>
  void read(const Check& check, const std::vector<BoxRows>& boxes, ReadRow read_row) {
    regions_.reserve(params_.box_count);
    for (const BoxRows& rows : boxes) {
      for (int64_t row = 0; row < rows.corners.count; ++row) {
        PlacedRegion<Real>& region = regions_.emplace_back();
        static_cast<Region<Real>&>(region) = read_row(rows, row);
        region.row = regions_.size() - 1;
        if (region.kind == RegionKind::kNoImage) {
          check.fail<std::out_of_range>("row ", row, " of boxes has image index ",
                                        read_image_index(rows, row), ", but the batch holds ",
                                        params_.images, " images (-1 marks padding)");
        }
      }
    }
  }

  // Map by map, in bands a little lower than the boxes, and from left to right within a band.
  void sort() {
    constexpr double kBandPerBoxHeight = 0.7, kMostBandRows = 16;
    double heights = 0;
    uint32_t map_height = 0, map_width = 0;
    for (const PlacedRegion<Real>& region : regions_) {
      if (region.kind != RegionKind::kValid) continue;
      const Extent<Real> rows = in_pixels(region, true);
      heights += std::abs(rows.to - rows.from);
      map_height = larger<uint32_t>(map_height, rows.pixels);
      map_width = larger<uint32_t>(map_width, map_of(params_, region).width);
    }
    band_rows_ = static_cast<int>(
        clamped<double>(heights / regions_.size() * kBandPerBoxHeight, 1, kMostBandRows));
    const auto key_of = [&, bands = map_height / band_rows_ + 1](const Region<Real>& region) {
      const auto y =
          static_cast<uint32_t>(clamped<Real>(in_pixels(region, true).to, 0, map_height));
      const auto x =
          static_cast<uint32_t>(clamped<Real>(in_pixels(region, false).from, 0, map_width));
      const uint64_t map = static_cast<uint64_t>(region.image) * kMaxLevels + region.level;
      // Should it wrap, the order is only slower.
      return static_cast<int64_t>(((map * bands + y / band_rows_) * (map_width + 1) + x) &
                                  INT64_MAX);
    };
    std::vector<Keyed> keys(regions_.size());
    for (const PlacedRegion<Real>& region : regions_)
      keys[region.row] = {region.kind == RegionKind::kValid ? key_of(region) : -1, region.row};
    sort_by_key(keys);
    std::vector<PlacedRegion<Real>> sorted;
    sorted.reserve(keys.size());
    for (const Keyed& key : keys) sorted.push_back(regions_[key.index]);
    regions_ = std::move(sorted);
  }

  const Params& params_;
  const bool is_relative_;
  std::vector<PlacedRegion<Real>> regions_;
  int band_rows_ = INT_MAX;
};

}  // namespace torch_ops::pool
