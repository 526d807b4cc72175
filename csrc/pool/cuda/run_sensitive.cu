// Position-sensitive pooling. No two bins share a pixel, so there is nothing to stage.
#include "pool/cuda/by_bins.cuh"
#include "pool/samplers/sensitive.h"
#include "pool/variants.h"

namespace torch_ops::pool {
namespace {

using namespace gpu;

constexpr int kHeldTaps = 4;

template <class Real, class Sampler>
struct SensitiveBox {
  using Values = Pack<Real, kGatheredChannels>;
  Extent<Real> down, across;

  __device__ Region<Real> read(const Params& params, const BoxRows& rows, int64_t row) {
    const Region<Real> region = read_region<Real>(params, rows, row);
    down = extent_of(params, region, true);
    across = extent_of(params, region, false);
    return region;
  }

  // The sums are reduce_bin's.
  template <class T>
  __device__ Values gather(const Params& params, const T* image, Range<int64_t> channels, int row,
                           int column) const {
    const FeatureMap& map = params.levels[0];
    const int64_t bins = params.output.bins(), bin = int64_t{row} * params.output.width + column;
    const Planes<T, kGatheredChannels> planes(
        image + (channels.begin * bins + bin) * map.channel_stride, bins * map.channel_stride,
        static_cast<int>(channels.size()));
    const int64_t row_bytes = map.row_stride * sizeof(T);
    const int64_t column_bytes = map.column_stride * sizeof(T);
    const Sampler along_y(params.sampling, down), along_x(params.sampling, across);
    // A sample takes a division, so a usual bin's taps along y are held for every x. Whole pixels
    // cost less to list again.
    constexpr bool kHolds = std::is_same_v<Sampler, AverageSampler<Real>>;
    Tap<Real> held[kHeldTaps] = {};
    int count = 0;
    if constexpr (kHolds) {
      along_y.for_each_tap(row, [&](int y, Real weight) {
        TORCH_OPS_UNROLL
        for (int i = 0; i < kHeldTaps; ++i) held[i] = i == count ? Tap<Real>{y, weight} : held[i];
        ++count;
      });
    }
    Values total = broadcast<Values>(0);
    const auto read = [&](int y, int x) { return planes.read(y * row_bytes + x * column_bytes); };
    along_x.for_each_tap(column, [&](int x, Real x_weight) {
      Values sum = broadcast<Values>(0);
      if (count > 0 && count <= kHeldTaps) {
        sum = fold_batch<Reduction::kSum, kHeldTaps>(sum, held, count, x, read);
      } else {
        along_y.for_each_tap(row, [&](int y, Real y_weight) {
          sum = multiply_add<Values>(broadcast<Values>(y_weight), read(y, x), sum);
        });
      }
      total = multiply_add(broadcast<Values>(x_weight), sum, total);
    });
    return total;
  }
};

}  // namespace

void run_sensitive(const CudaContext& context, const Params& params,
                   const std::vector<BoxRows>& boxes) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    with_sensitive_sampler<RealFor<T>>(params.sampling.method, [&](auto tag) {
      using Box = SensitiveBox<RealFor<T>, typename decltype(tag)::Type>;
      launch_gathering<T, Box>(context, params, boxes);
    });
  });
}

}  // namespace torch_ops::pool
