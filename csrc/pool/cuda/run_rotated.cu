// Pools rotated boxes, from packs of an interleaved map where that pays, and else by gathering.
#include "pool/cuda/by_bins.cuh"
#include "pool/cuda/staging.cuh"
#include "pool/samplers/rotated.h"
#include "pool/variants.h"

namespace torch_ops::pool {
namespace {

using namespace gpu;

constexpr int kTileBins = 64, kSlabPacks = 16;

// The four pixels of a sample. Offsets count bytes.
template <class Real, class Offset>
struct alignas(16) Sample {
  Offset offsets[4];
  Real weights[4];

  // read(bytes) gives a pixel.
  template <class V, class Read>
  __device__ V value(Read read) const {
    V value = broadcast<V>(weights[0]) * V(read(offsets[0]));
    TORCH_OPS_UNROLL
    for (int i = 1; i < 4; ++i)
      value = multiply_add<V>(broadcast<V>(weights[i]), read(offsets[i]), value);
    return value;
  }
};

template <class Real, class Offset>
struct RotatedBox : RotatedSampler<Real> {
  // Calls visit(Sample) for those of the bin that are on the map.
  template <class T, class Visit>
  __device__ void for_each_in_bin(const FeatureMap& map, int row, int column, Visit visit) const {
    const auto row_bytes = static_cast<Offset>(map.row_stride * sizeof(T));
    const auto column_bytes = static_cast<Offset>(map.column_stride * sizeof(T));
    this->for_each_sample(row, column, [&](Real sample_x, Real sample_y) {
      const Neighbours<Real> y(sample_y, map.height), x(sample_x, map.width);
      Sample<Real, Offset> sample;
      for_each_corner(y, y.low * row_bytes, y.high * row_bytes, x, x.low * column_bytes,
                      x.high * column_bytes, [&](int corner, Offset offset, Real weight) {
                        sample.offsets[corner] = offset;
                        sample.weights[corner] = weight;
                      });
      visit(sample);
    });
  }

  // The sums are those of the CPU's SampleTable.
  template <class V, class T, class Read>
  __device__ V average(const FeatureMap& map, int row, int column, Read read) const {
    V mean = broadcast<V>(0), sum = mean;
    int count = 0;
    const auto end_sum = [&] {
      mean = mean + sum * broadcast<V>(this->share());
      sum = broadcast<V>(0);
      count = 0;
    };
    for_each_in_bin<T>(map, row, column, [&](const Sample<Real, Offset>& sample) {
      sum = sum + sample.template value<V>(read);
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
    return average<Pack<Real, kGatheredChannels>, T>(
        map, row, column, [&](Offset bytes) { return planes.read(bytes); });
  }
};

// A tile's samples in shared memory, which spares each pack of channels from computing them.
template <class Real>
class SampleTable {
 public:
  // All threads of the block call this. Returns how many samples a bin has room for, or 0 if the
  // tile has too many.
  template <class T>
  __device__ int fill(const RotatedBox<Real, uint32_t>& box, const PoolArguments& arguments,
                      const Job& job) {
    const int room = smaller(arguments.tiling.bins.quotient(kCapacity), kSamplesPerSum - 1);
    if (box.samples() > room) return 0;
    const int bins = job.rows.size() * job.columns.size();
    TORCH_OPS_NO_UNROLL
    for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) {
      int row = bin, count = 0;
      const int column = job.columns.begin + arguments.tiling.runs.take(row);
      box.template for_each_in_bin<T>(arguments.params.levels[0], job.rows.begin + row, column,
                                      [&](const Sample<Real, uint32_t>& sample) {
                                        if (count < room) samples_[bin * room + count++] = sample;
                                      });
      counts_[bin] = count;
    }
    __syncthreads();
    return room;
  }

  template <class V, class Read>
  __device__ V sum(int bin, int room, Read read) const {
    V sum = broadcast<V>(0);
    const int end = bin * room + counts_[bin];
    TORCH_OPS_NO_UNROLL
    for (int i = bin * room; i < end; ++i) sum = sum + samples_[i].template value<V>(read);
    return sum;
  }

 private:
  static constexpr int kCapacity = 512;
  Sample<Real, uint32_t> samples_[kCapacity];
  int counts_[kTileBins];
};

// Neighbouring threads take neighbouring 16-byte packs of one pixel's channels.
template <class T>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 8 ? 1 : 2)
    rotated_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  constexpr int kPack = kPackSize<T>;
  using Values = Pack<Real, kPack>;
  __shared__ SharedBox<RotatedBox<Real, uint32_t>, Real> shared;
  __shared__ SampleTable<Real> table;
  TORCH_OPS_DYNAMIC_SHARED(turned);
  const Job job = find_job(launch, launch.block());
  if (threadIdx.x == 0) shared.read(launch, job.box);
  __syncthreads();
  const bool is_valid = shared.region.kind == RegionKind::kValid;
  const int room = is_valid ? table.template fill<T>(shared.box, launch, job) : 0;
  const T* const slab = computed(shared.template image<T>(launch.params) + job.channels.begin);

  const Tiling& tiling = launch.tiling;
  const SlabWriter<T> writer(launch, job, reinterpret_cast<T*>(turned));
  const int items = tiling.neighbours.value() * job.rows.size() * job.columns.size();
  TORCH_OPS_NO_UNROLL
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    int bin = item;
    const int channel = tiling.neighbours.take(bin) * kPack;
    if (channel >= job.channels.size()) continue;
    const T* const first = computed(slab + channel);
    const auto read = [&](uint32_t bytes) { return load_pack<kPack>(plus_bytes(first, bytes)); };
    Values values = broadcast<Values>(filler<Real>(shared.region.kind));
    if (room > 0) {
      // From 0, as in `average`, so that a mean that underflows has the same sign.
      values = broadcast<Values>(0) +
               table.template sum<Values>(bin, room, read) * broadcast<Values>(shared.box.share());
    } else if (is_valid) {
      int row = bin;
      const int column = job.columns.begin + tiling.runs.take(row);
      values = shared.box.template average<Values, T>(launch.params.levels[0], job.rows.begin + row,
                                                      column, read);
    }
    writer.write(bin, channel,
                 make_pack<Pack<T, kPack>>([&](int i) { return from_real<T>(values.values[i]); }));
  }
  writer.finish();
}

// A tile spans whole rows, or part of one.
Tiling tiles_of(const Destination& output) {
  Tiling tiling{};
  tiling.width = ceil_div(output.width, ceil_div(output.width, kTileBins));
  const int most_rows = tiling.width == output.width ? kTileBins / tiling.width : 1;
  tiling.height = ceil_div(output.height, ceil_div(output.height, most_rows));
  tiling.bins = Divisor(tiling.height * tiling.width);
  tiling.across = Divisor<int64_t>(ceil_div(output.width, tiling.width));
  tiling.down = Divisor<int64_t>(ceil_div(output.height, tiling.height));
  tiling.runs = Divisor(tiling.width);
  return tiling;
}

template <class T>
void launch_interleaved(const CudaContext& context, const Params& params,
                        const std::vector<BoxRows>& boxes) {
  PoolArguments arguments{};
  arguments.params = params;
  arguments.stores_packs = stores_packs<T>(params);
  Tiling& tiling = arguments.tiling = tiles_of(params.output);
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
    with_offset_type(span * sizeof(T), [&](auto offset) {
      launch_gathering<T, RotatedBox<RealFor<T>, decltype(offset)>>(context, params, boxes);
    });
  });
}

}  // namespace torch_ops::pool
