// Crops of photos are painted as whole images are, with vectors along the rows. Region pooling
// takes the others: small crops, many channels, and floats, whose NaNs must reach only their own
// bins.
#include "ops/images/crops/params.h"
#include "pool/cpu/regions.h"
#include "pool/resample/paint.h"

namespace torch_ops::crops {
namespace {

using namespace pool;

// By shapes alone, so that a crop depends neither on strides nor on the other boxes.
bool is_painted(const Params& params) {
  return params.dtype == DType::kUInt8 && params.channels <= 4 && params.output.width >= 32 &&
         params.output.height >= 8;
}

// The pixels under a box, or else one.
Range<int> pixels_under(float from, float to, int size) {
  const auto first = static_cast<int>(clamped<float>(from, 0, size - 1));
  return {first, static_cast<int>(clamped<float>(std::ceil(to), first + 1, size))};
}

resample::Picture picture_of(const Params& params, const Region<float>& region) {
  if (region.kind != RegionKind::kValid) return {};
  const FeatureMap& map = map_of(params, region);
  Upright<float> box = region.box;
  const Range<int> rows = pixels_under(box.low[kY], box.high[kY], map.height),
                   columns = pixels_under(box.low[kX], box.high[kX], map.width);
  for (float* corner : {box.low, box.high}) {
    corner[kX] -= columns.begin;
    corner[kY] -= rows.begin;
  }

  resample::Image image;
  image.data = static_cast<const uint8_t*>(map.data) + region.image * map.image_stride +
               rows.begin * map.row_stride + columns.begin * map.column_stride;
  image.channel_stride = map.channel_stride;
  image.row_stride = map.row_stride;
  image.column_stride = map.column_stride;
  image.height = rows.size();
  image.width = columns.size();
  image.dtype = params.dtype;
  return {{image, {0, params.output.height}, {0, params.output.width}}, box};
}

}  // namespace

void crop(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  if (!is_painted(params)) return run(context, params, boxes);
  std::vector<Region<float>> regions(params.box_count);
  const Regions<float> checked(context.check, params, boxes);
  for (int64_t i = 0; i < params.box_count; ++i) regions[checked[i].row] = checked[i];

  resample::Canvas canvas{};
  canvas.output = params.output.data;
  canvas.count = params.box_count;
  canvas.channels = params.channels;
  canvas.height = params.output.height;
  canvas.width = params.output.width;
  canvas.channels_last = params.output.channels_last && params.channels > 1;
  canvas.antialias = params.sampling.antialias;
  canvas.epilogue = params.epilogue;
  resample::paint(canvas, params.dtype,
                  [&](int64_t index) { return picture_of(params, regions[index]); });

  // Boxes without a picture are now zeros. All ones is NaN in every floating type.
  const int64_t bytes = params.output.box_stride * canvas.element_bytes();
  for (int64_t i = 0; i < params.box_count && is_floating(params.epilogue.dtype); ++i) {
    if (regions[i].kind == RegionKind::kNotFinite)
      std::memset(static_cast<char*>(canvas.output) + i * bytes, 0xff, bytes);
  }
}

}  // namespace torch_ops::crops
