// The region pooling kernels. A block computes one job's taps, and then pools it.
#pragma once

#include "pool/cuda/output.cuh"
#include "pool/cuda/planes.cuh"
#include "pool/cuda/taps.cuh"

namespace torch_ops::pool::gpu {

// Pools the bins of one row of a tile.
template <Reduction kReduction, class T, int kChannels, int kBatch>
class RowReader {
 public:
  using Real = RealFor<T>;
  using Values = Pack<Real, kChannels>;

  __device__ RowReader(Taps<Real> y_taps) : y_taps_(y_taps) {
    TORCH_OPS_UNROLL
    for (int i = 0; i < kBatch; ++i) head_[i] = i < y_taps.count ? y_taps.taps[i] : Tap<Real>{};
  }

  template <class Read>
  __device__ Values pool(Taps<Real> x_taps, Read read) const {
    return reduce_bin<kReduction, Values, kBatch>(y_taps_, head_, x_taps, read);
  }

 private:
  const Taps<Real> y_taps_;
  Tap<Real> head_[kBatch];
};

// Neighbouring threads take neighbouring columns, for a few channels of any strides.
template <Reduction kReduction, int kCount, class T>
__device__ void pool_gathering(const PoolArguments& arguments, const Job& job,
                               const TapTable<T>& table, const Tap<RealFor<T>>* taps) {
  // Byte images are mostly enlarged, so their bins have too few taps for batches.
  constexpr int kBatch = kCount == 1 ? 4 : sizeof(T) == 1 ? 1 : 2;
  const Params& params = arguments.params;
  const Tiling& tiling = arguments.tiling;
  const int channels = static_cast<int>(job.channels.size());
  const int items = ceil_div(channels, kCount) * tiling.runs.value() * tiling.width;
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    int pack = item;
    const int column = tiling.neighbours.take(pack),
              first_row = tiling.runs.take(pack) * tiling.run;
    if (column >= job.columns.size()) continue;
    const int64_t channel = job.channels.begin + pack * kCount;
    const int present = channels - pack * kCount;

    const Planes<T, kCount> planes(table.image + channel * table.channel_stride,
                                   table.channel_stride, present);
    const auto read = [&](int y, int x) { return planes.read(static_cast<uint32_t>(y + x)); };
    const auto x_taps = table.taps_of(job.rows.size() + column, taps);
    ChannelWriter<RealFor<T>, kCount> writer(
        params, table.kind, arguments.first_box + job.box, channel,
        int64_t{job.rows.begin + first_row} * params.output.width + job.columns.begin + column,
        present);
    const int end = smaller(first_row + tiling.run, job.rows.size());
    TORCH_OPS_NO_UNROLL
    for (int row = first_row; row < end; ++row, writer.next_row()) {
      const RowReader<kReduction, T, kCount, kBatch> reader(table.taps_of(row, taps));
      writer.write(reader.pool(x_taps, read));
    }
  }
}

// Neighbouring threads take neighbouring 16-byte packs of one pixel's channels.
template <Reduction kReduction, class T>
__device__ void pool_interleaved(const PoolArguments& arguments, const Job& job,
                                 const TapTable<T>& table, const Tap<RealFor<T>>* taps, T* turned) {
  constexpr int kPack = kPackSize<T>;
  const Tiling& tiling = arguments.tiling;
  constexpr int kBatch = 4;
  const SlabWriter<T> writer(arguments, job, turned);
  const int items = tiling.neighbours.value() * tiling.runs.value() * job.rows.size();
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    int row = item;
    const int channel = tiling.neighbours.take(row) * kPack;
    const int first_column = tiling.runs.take(row) * tiling.run;
    if (channel >= job.channels.size()) continue;
    const T* const first = computed(table.image + job.channels.begin + channel);
    const auto read = [&](int y, int x) {
      return load_pack<kPack>(plus_bytes(first, static_cast<uint32_t>(y + x)));
    };
    const RowReader<kReduction, T, kPack, kBatch> reader(table.taps_of(row, taps));

    const int end = smaller(first_column + tiling.run, job.columns.size());
    TORCH_OPS_NO_UNROLL
    for (int column = first_column; column < end; ++column) {
      auto values = reader.pool(table.taps_of(job.rows.size() + column, taps), read);
      if (table.kind != RegionKind::kValid)
        values = broadcast<decltype(values)>(filler<RealFor<T>>(table.kind));
      writer.write(
          row * job.columns.size() + column, channel,
          make_pack<Pack<T, kPack>>([&](int i) { return from_real<T>(values.values[i]); }));
    }
  }
  writer.finish();
}

template <class T, Reduction kReduction, bool kInterleaved>
__global__ void __launch_bounds__((kTabledThreads<T, kInterleaved>), sizeof(T) == 8 ? 2 : 4)
    pool_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  __shared__ TapTable<T> table;
  TORCH_OPS_DYNAMIC_SHARED(shared);
  auto* const taps = reinterpret_cast<Tap<RealFor<T>>*>(shared);

  const Job job = find_job(launch, launch.block());
  const bool fits = table.template fill<kReduction, !kInterleaved>(launch, job, taps);
  if (launch.left_over && threadIdx.x == 0) launch.left_over[launch.block()] = !fits;
  if (!fits) return;
  if constexpr (kInterleaved) {
    pool_interleaved<kReduction>(launch, job, table, taps,
                                 reinterpret_cast<T*>(taps + launch.tiling.tap_capacity));
  } else if (launch.params.channels == 1) {
    pool_gathering<kReduction, 1>(launch, job, table, taps);
  } else {
    pool_gathering<kReduction, kGatheredChannels>(launch, job, table, taps);
  }
}

}  // namespace torch_ops::pool::gpu
