// The region pooling kernels. A block takes a tile of one box's bins through a range of channels.
#pragma once

#include "cuda/launch.cuh"
#include "ops/region_pool/cuda_taps.cuh"

namespace torch_ops::region_pool::gpu {

inline constexpr int kThreads = 256;
inline constexpr int kMaxBoxTensors = 24;  // per launch; kernel arguments are limited to 4 KiB

// How a block reads a map.
//  - Interleaved: neighbouring threads take neighbouring 16-byte packs of one pixel's channels.
//  - Gathering: neighbouring threads take neighbouring bins, for four channels of any strides.
template <class T, bool kInterleaved>
struct Reading {
  static constexpr int kPack = kInterleaved ? kPackSize<T> : 4;
  static constexpr int kSlabPacks = 16;
  static constexpr int kSlabChannels = kSlabPacks * kPack;
  static constexpr int kTileBins = kInterleaved ? 64 : kThreads;
};

struct PoolArguments {
  Params params;
  BoxRows boxes[kMaxBoxTensors];
  int64_t first_box;
  int tile_height, tile_width, tile_rows, tile_columns;
  int64_t channel_step, channel_parts;
};

// What one block works on.
template <class Real>
struct Job {
  Region<Real> region;
  int64_t box, first_bin;  // a tile's bins are consecutive: it spans whole rows, or part of one
  Tile tile;
  Range<int64_t> channels;
};

template <class Real>
__device__ Job<Real> find_job(const PoolArguments& arguments, int64_t block) {
  const auto take = [&](int64_t count) {
    const int64_t digit = block % count;
    block /= count;
    return digit;
  };
  const Params& params = arguments.params;
  Job<Real> job;
  const int64_t channel = take(arguments.channel_parts) * arguments.channel_step;
  const int column = static_cast<int>(take(arguments.tile_columns)) * arguments.tile_width;
  const int row = static_cast<int>(take(arguments.tile_rows)) * arguments.tile_height;
  job.channels = {channel, smaller(channel + arguments.channel_step, params.channels)};
  job.tile = {{row, smaller(row + arguments.tile_height, params.output_height)},
              {column, smaller(column + arguments.tile_width, params.output_width)}};
  job.first_bin = int64_t{row} * params.output_width + column;
  job.box = arguments.first_box + block;
  const BoxRows* rows = arguments.boxes;
  for (; block >= rows->corners.rows; ++rows) block -= rows->corners.rows;
  job.region = read_region<Real>(params, *rows, block);
  return job;
}

// Pools one pack of channels in one bin of the tile.
template <class T, Reduction kReduction, bool kInterleaved>
class BinReader {
 public:
  using Real = RealFor<T>;
  using Values = Pack<Real, Reading<T, kInterleaved>::kPack>;

  __device__ BinReader(const Params& params, const Job<Real>& job, TapTable<Real>& table)
      : params_(params), job_(job), table_(table), share_(table.share_of(job.tile)) {}

  // All threads of the block call this together; those that are not `active` get nothing.
  __device__ Values pool(bool active, int bin, int64_t channel) {
    if (job_.region.kind != RegionKind::kValid)
      return broadcast<Values>(filler<Real>(job_.region.kind));
    Values total = broadcast<Values>(initial_value<kReduction, Real>(false));
    Window window{0, 0};
    do {
      if (!table_is_whole_) {
        windows_ = table_.load(params_, job_.region, job_.tile, window);
        table_is_whole_ = windows_.y == 1 && windows_.x == 1;
      }
      if (active) {
        const Values part = reduce_window(bin, channel);
        total = kReduction == Reduction::kSum ? total + part : maximum(part, total);
      }
      window = window.x + 1 < windows_.x ? Window{window.y, window.x + 1} : Window{window.y + 1, 0};
    } while (window.y < windows_.y);
    return total;
  }

 private:
  __device__ Values reduce_window(int bin, int64_t channel) const {
    const FeatureMap& map = map_of(params_, job_.region);
    const int64_t row_stride = map.row_stride, column_stride = map.column_stride;
    const T* const first = static_cast<const T*>(map.data) + job_.region.image * map.image_stride +
                           channel * map.channel_stride;
    const int present =
        static_cast<int>(smaller<int64_t>(params_.channels - channel, Values::kSize));
    const auto read = [&](int y, int x) {
      const T* pixel = first + y * row_stride + x * column_stride;
      if constexpr (kInterleaved) {
        const auto pack = load_pack<Values::kSize>(pixel);
        return make_pack<Values>([&](int i) { return to_real(pack.values[i]); });
      } else {
        return make_pack<Values>(
            [&](int i) { return i < present ? to_real(pixel[i * map.channel_stride]) : 0; });
      }
    };
    const int width = job_.tile.columns.size();
    return reduce_bin<kReduction, Values>(table_.taps(bin / width, share_),
                                          table_.taps(job_.tile.rows.size() + bin % width, share_),
                                          read);
  }

  const Params& params_;
  const Job<Real>& job_;
  TapTable<Real>& table_;
  const int share_;
  Window windows_{1, 1};
  bool table_is_whole_ = false;
};

// Normalises one value and writes it in whatever type the output has.
template <class Real>
__device__ void write_converted(const Params& params, RegionKind kind, int64_t index,
                                int64_t channel, Real value) {
  const Normalisation& normalisation = params.normalisation;
  if (normalisation.count > 0 && kind == RegionKind::kValid)
    value = value * normalisation.gain<Real>(channel) + normalisation.bias<Real>(channel);
  with_output_type(params.output_type, [&](auto element) {
    static_cast<decltype(element)*>(params.output)[index] = from_real<decltype(element)>(value);
  });
}

template <class T, Reduction kReduction, bool kInterleaved>
__global__ void __launch_bounds__(kThreads,
                                  sizeof(T) == 8 || kReduction == Reduction::kPairMax ? 2 : 3)
    pool_kernel(const __grid_constant__ Launch<PoolArguments> launch) {
  using Real = RealFor<T>;
  using Shape = Reading<T, kInterleaved>;
  constexpr int kPack = Shape::kPack;
  __shared__ Job<Real> job;
  __shared__ TapTable<Real> table;
  // [channel][bin]: turns interleaved results into whole runs of a contiguous output.
  __shared__ T turned[kInterleaved ? Shape::kSlabChannels * (Shape::kTileBins + 1) : 1];

  const Params& params = launch.params;
  const int thread = threadIdx.x;
  if (thread == 0) job = find_job<Real>(launch, launch.block());
  __syncthreads();

  T* const output = static_cast<T*>(params.output);  // if kInterleaved
  const int bins = job.tile.bins(), turned_stride = bins | 1;
  const bool turn = kInterleaved && !params.channels_last;
  BinReader<T, kReduction, kInterleaved> reader(params, job, table);
  for (int64_t slab = job.channels.begin; slab < job.channels.end; slab += Shape::kSlabChannels) {
    const int channels =
        static_cast<int>(smaller<int64_t>(job.channels.end - slab, Shape::kSlabChannels));
    const int packs = ceil_div(channels, kPack);
    for (int item = thread; item - thread < bins * packs; item += kThreads) {
      const bool active = item < bins * packs;
      const int bin = kInterleaved ? item / packs : item % bins;
      const int channel = (kInterleaved ? item % packs : item / bins) * kPack;
      const auto values = reader.pool(active, bin, slab + channel);
      if (!active) continue;

      const int64_t index = params.output_index(job.box, slab + channel, job.first_bin + bin);
      if constexpr (kInterleaved) {
        const auto result =
            make_pack<Pack<T, kPack>>([&](int i) { return from_real<T>(values.values[i]); });
        if (!turn && params.channels % kPack == 0) {
          store_pack(output + index, result);
          continue;
        }
        TORCH_OPS_UNROLL
        for (int i = 0; i < kPack; ++i) {
          if (turn) turned[(channel + i) * turned_stride + bin] = result.values[i];
          if (!turn && channel + i < channels) output[index + i] = result.values[i];
        }
      } else {
        const int64_t step = params.channels_last ? 1 : params.bins();
        TORCH_OPS_UNROLL
        for (int i = 0; i < kPack; ++i) {
          if (channel + i < channels)
            write_converted(params, job.region.kind, index + i * step, slab + channel + i,
                            values.values[i]);
        }
      }
    }
    if (!turn) continue;

    __syncthreads();
    T* const target = output + params.output_index(job.box, slab, job.first_bin);
    for (int item = thread; item < channels * bins; item += kThreads) {
      const int channel = item / bins, bin = item % bins;
      target[channel * params.bins() + bin] = turned[channel * turned_stride + bin];
    }
    __syncthreads();
  }
}

}  // namespace torch_ops::region_pool::gpu
