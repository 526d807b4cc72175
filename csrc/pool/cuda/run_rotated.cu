// Pools rotated boxes, from packs of an interleaved map where that pays, and else by gathering.
#include "pool/cuda/by_bins.cuh"
#include "pool/cuda/staging.cuh"
#include "pool/samplers/rotated.h"
#include "pool/variants.h"

namespace torch_ops::pool {
namespace {

using namespace gpu;

constexpr int kTileBins = 64, kSlabPacks = 16;

template <class Real>
struct RotatedBox : RotatedSampler<Real> {
  // read(bytes) gives a pixel. The sums are those of the CPU's SampleTable.
  template <class V, class Offset, class T, class Read>
  __device__ V average(const FeatureMap& map, int row, int column, Read read) const {
    const auto row_bytes = static_cast<Offset>(map.row_stride * sizeof(T));
    const auto column_bytes = static_cast<Offset>(map.column_stride * sizeof(T));
    V mean = broadcast<V>(0), sum = mean;
    int count = 0;
    const auto end_sum = [&] {
      mean = mean + sum * broadcast<V>(this->share());
      sum = broadcast<V>(0);
      count = 0;
    };
    this->for_each_sample(row, column, [&](Real sample_x, Real sample_y) {
      const Neighbours<Real> y(sample_y, map.height), x(sample_x, map.width);
      V value{};
      for_each_corner(y, y.low * row_bytes, y.high * row_bytes, x, x.low * column_bytes,
                      x.high * column_bytes, [&](int corner, Offset offset, Real weight) {
                        const V pixel = read(offset), weights = broadcast<V>(weight);
                        value = corner == 0 ? weights * pixel : multiply_add(weights, pixel, value);
                      });
      sum = sum + value;
      if (++count == kSamplesPerSum) end_sum();
    });
    end_sum();
    return mean;
  }

  template <class T>
  __device__ auto gather(const Params& params, const T* image, Range<int64_t> channels, int row,
                         int column) const {
    const FeatureMap& map = params.levels[0];
    const Planes<T, kGatheredChannels> planes(image + channels.begin * map.channel_stride,
                                              map.channel_stride,
                                              static_cast<int>(channels.size()));
    return average<Pack<Real, kGatheredChannels>, int64_t, T>(
        map, row, column, [&](int64_t bytes) { return planes.read(bytes); });
  }
};

// Neighbouring threads take neighbouring 16-byte packs of one pixel's channels.
template <class T>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 8 ? 1 : 2)
    rotated_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  constexpr int kPack = kPackSize<T>;
  using Values = Pack<Real, kPack>;
  __shared__ BlockBox<RotatedBox<Real>, Real> shared;
  TORCH_OPS_DYNAMIC_SHARED(turned);
  const Job job = find_job(launch, launch.block());
  shared.read(launch, job.box);

  const Tiling& tiling = launch.tiling;
  const SlabWriter<T> writer(launch, job, reinterpret_cast<T*>(turned));
  const int items = tiling.neighbours.value() * job.rows.size() * job.columns.size();
  TORCH_OPS_NO_UNROLL
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    int bin = item;
    const int channel = tiling.neighbours.take(bin) * kPack;
    if (channel >= job.channels.size()) continue;
    int row = bin;
    const int column = job.columns.begin + tiling.runs.take(row);
    Values values = broadcast<Values>(filler<Real>(shared.region.kind));
    if (shared.region.kind == RegionKind::kValid) {
      const T* const first =
          computed(shared.template image<T>(launch.params) + job.channels.begin + channel);
      values = shared.box.template average<Values, uint32_t, T>(
          launch.params.levels[0], job.rows.begin + row, column,
          [&](uint32_t bytes) { return load_pack<kPack>(plus_bytes(first, bytes)); });
    }
    writer.write(bin, channel,
                 make_pack<Pack<T, kPack>>([&](int i) { return from_real<T>(values.values[i]); }));
  }
  writer.finish();
}

template <class T>
void launch_interleaved(const CudaContext& context, const Params& params,
                        const std::vector<BoxRows>& boxes) {
  PoolArguments arguments{};
  arguments.params = params;
  arguments.stores_packs = stores_packs<T>(params);
  Tiling& tiling = arguments.tiling = tiles_of(params.output, kTileBins);
  const int bins = tiling.bins.value();
  // A tile of few bins fills its block with more channels.
  const auto packs = static_cast<int>(smaller<int64_t>(
      larger(kSlabPacks, kMaxThreads / bins), ceil_div<int64_t>(params.channels, kPackSize<T>)));
  tiling.neighbours = Divisor(packs);
  tiling.channel_step = packs * kPackSize<T>;
  const int rounds = ceil_div(packs * bins, kMaxThreads);
  tiling.threads = round_up(ceil_div(packs * bins, rounds), kWarp);
  const size_t turned = arguments.stores_packs ? 0 : (bins | 1) * tiling.channel_step * sizeof(T);
  for_each_launch(arguments, boxes, [&](int64_t jobs) {
    launch(context, rotated_kernel<T>, {jobs, tiling.threads, turned}, arguments);
  });
}

}  // namespace

void run_rotated(const CudaContext& context, const Params& params,
                 const std::vector<BoxRows>& boxes) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    const FeatureMap& map = params.levels[0];
    const double span = 1.0 * map.height * map.row_stride + 1.0 * map.width * map.column_stride;
    if (span * sizeof(T) <= UINT32_MAX && worth_interleaving<T>(params))
      return launch_interleaved<T>(context, staged<T>(context, params), boxes);
    launch_gathering<T, RotatedBox<RealFor<T>>>(context, params, boxes);
  });
}

}  // namespace torch_ops::pool
