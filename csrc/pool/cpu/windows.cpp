#include "pool/cpu/windows.h"

#include <cstring>

#include "core/pages.h"
#include "core/threads.h"
#include "pool/cpu/costs.h"
#include "pool/cpu/pixels.h"
#include "pool/cpu/routes.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/windows_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {
namespace {

constexpr int64_t kFewestWindows = 16, kWindowsPerTask = 1 << 16;
constexpr double kMostBytes = 32 << 20;  // unless the result is larger

// How many pixels of one channel the boxes with large bins read, from a sample.
double large_bins_reads(const Params& params, const std::vector<BoxRows>& boxes) {
  constexpr int64_t kSamples = 64;
  const int64_t step = ceil_div(params.box_count, kSamples);
  double total = 0;
  int64_t row = 0;
  for (const BoxRows& rows : boxes) {
    for (; row < rows.corners.count; row += step) {
      const Region<float> region = read_region<float>(params, rows, row);
      double reads = step;
      for (const bool along_y : {true, false}) {
        const auto [from, to, bins, pixels] = extent_of(params, region, along_y);
        const double length = clamped<double>(to, 0, pixels) - clamped<double>(from, 0, pixels);
        reads *= length > bins ? length + bins : 0;
      }
      total += reads;
    }
    row -= rows.corners.count;
  }
  return total;
}

}  // namespace

bool add_windows(Params& params, const std::vector<BoxRows>& boxes, Scratch& memory) {
  if (params.sampling.method != Method::kPixelMax) return false;
  const FeatureMap& map = params.levels[0];
  const int64_t element_bytes = bytes_of(params.dtype);
  const int64_t size = (params.images - 1) * map.image_stride +
                       (params.channels - 1) * map.channel_stride +
                       (map.height - 1) * map.row_stride + (map.width - 1) * map.column_stride + 1;
  const double pixels = 1.0 * params.images * map.height * map.width;
  // The windows get the map's strides, which must then leave no gaps.
  if (pixels == 0 || map.height < 2 || map.width < 2 || size > pixels * params.channels)
    return false;
  const int64_t count = size - map.row_stride - map.column_stride;
  if (count < kFewestWindows ||
      size > larger<double>(kMostBytes / element_bytes, params.output_size()))
    return false;
  const double least_reads = cost::kWindow * pixels + cost::kWindowsCall / params.channels +
                             cost::kWindowsBox / params.channels * params.box_count;
  if (!chooses(Route::kWindows, [&] { return large_bins_reads(params, boxes) > least_reads; }))
    return false;

  char* const windows = memory.reserve<char>(size * element_bytes);
  prepare_pages(windows, size * element_bytes, Fault::kAll);
  std::memset(windows + count * element_bytes, 0, (size - count) * element_bytes);
  std::atomic<bool> has_negative_zero{false};
  with_float_type(params.dtype, [&](auto element) {
    const auto fill = TORCH_OPS_FOR_ACTIVE_ISA(fill_windows<decltype(element)>);
    const int64_t tasks = larger<int64_t>(count / kWindowsPerTask, 1);
    parallel_for_each(tasks, [&](int64_t task) {
      const int64_t first = task * kWindowsPerTask;
      if (fill(map, {first, task + 1 < tasks ? first + kWindowsPerTask : count}, windows))
        has_negative_zero = true;
    });
  });
  // Of 0 and -0 a bin keeps the first, and windows change the order.
  if (has_negative_zero) return false;
  params.levels[kWindowLevel] = map;
  params.levels[kWindowLevel].data = windows;
  return true;
}

}  // namespace torch_ops::pool
