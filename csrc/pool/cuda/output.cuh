// How pooled values reach the result.
#pragma once

#include "pool/cuda/job.cuh"

namespace torch_ops::pool::gpu {

// Normalises and converts the first `count` of kCount consecutive channels, from one bin down.
template <class Real, int kCount>
class ChannelWriter {
 public:
  using Values = Pack<Real, kCount>;

  __device__ ChannelWriter(const Params& params, RegionKind kind, int64_t box, int64_t channel,
                           int64_t bin, int count)
      : params_(params), count_(count), index_(params.output.index(box, channel, bin)) {
    const Epilogue& epilogue = params.epilogue;
    const bool normalises = epilogue.count > 0 && kind == RegionKind::kValid;
    // Adding -0 changes nothing, not even a zero's sign.
    gains_ = broadcast<Values>(1);
    biases_ = broadcast<Values>(kind == RegionKind::kValid ? -Real{0} : filler<Real>(kind));
    TORCH_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (!normalises || i >= count) break;
      gains_.values[i] = epilogue.gain<Real>(channel + i);
      biases_.values[i] = epilogue.bias<Real>(channel + i);
    }
  }

  // A region that is not valid must pass zeros.
  __device__ void write(Values values) const {
    values = values * gains_ + biases_;
    const int64_t step = params_.output.channel_stride;
    with_output_type(params_.epilogue.dtype, [&](auto element) {
      using Out = decltype(element);
      Out* target = static_cast<Out*>(params_.output.data) + index_;
      TORCH_OPS_UNROLL
      for (int i = 0; i < kCount; ++i, target = computed(target + step)) {
        if (i == 0 || i < count_) store_one(target, from_real<Out>(values.values[i]));
      }
    });
  }

  __device__ void next_row() { index_ += params_.output.width * params_.output.bin_stride; }

 private:
  const Params& params_;
  const int count_;
  int64_t index_;
  Values gains_, biases_;
};

// Whether a pack of one bin's channels is an aligned piece of the result.
template <class T>
bool stores_packs(const Params& params) {
  const Destination& output = params.output;
  const int64_t steps = params.channels | output.box_stride | output.bin_stride;
  return output.channels_last && steps % kPackSize<T> == 0 && is_aligned(output.data, 16);
}

// Takes a job's values as packs of channels. Unless the result does too, they pass through `turned`
// in shared memory, as [channel][bin]. The tile must span whole rows or part of one, and have no
// more bins than the block has threads.
template <class T>
class SlabWriter {
 public:
  static constexpr int kPack = kPackSize<T>;

  __device__ SlabWriter(const PoolArguments& arguments, const Job& job, T* turned)
      : stores_packs_(arguments.stores_packs),
        params_(arguments.params),
        tile_bins_(arguments.tiling.bins),
        job_(job),
        turned_(turned) {
    const int64_t bin = int64_t{job.rows.begin} * params_.output.width + job.columns.begin;
    output_ = static_cast<T*>(params_.output.data) +
              params_.output.index(arguments.first_box + job.box, job.channels.begin, bin);
  }

  __device__ void write(int bin, int channel, Pack<T, kPack> pack) const {
    if (stores_packs_) return store_pack(output_ + bin * params_.output.bin_stride + channel, pack);
    TORCH_OPS_UNROLL
    for (int i = 0; i < kPack; ++i) turned(channel + i, bin) = pack.values[i];
  }

  // All threads of the block call this.
  __device__ void finish() const {
    if (stores_packs_) return;
    __syncthreads();
    const int bins = job_.rows.size() * job_.columns.size();
    const int channels = static_cast<int>(job_.channels.size());
    if (params_.output.channels_last) {
      for (int item = threadIdx.x; item < bins * channels; item += blockDim.x) {
        const int bin = item / channels, channel = item % channels;
        store_one(output_ + bin * params_.output.bin_stride + channel, turned(channel, bin));
      }
    } else if (stride() == bins && bins == params_.output.channel_stride && channels % kPack == 0 &&
               is_aligned(output_, 16)) {
      for (int i = threadIdx.x * kPack; i < bins * channels; i += blockDim.x * kPack)
        store_pack(output_ + i, *reinterpret_cast<const Pack<T, kPack>*>(turned_ + i));
    } else {
      int channel = threadIdx.x;
      const int bin = tile_bins_.take(channel), step = tile_bins_.quotient(blockDim.x);
      if (bin >= bins || channel >= step) return;
      T* target = output_ + channel * params_.output.channel_stride + bin;
      for (; channel < channels;
           channel += step, target = computed(target + step * params_.output.channel_stride))
        store_one(target, turned(channel, bin));
    }
  }

 private:
  // Odd, which spreads a bin's channels over the banks.
  __device__ int stride() const { return tile_bins_.value() | 1; }
  __device__ T& turned(int channel, int bin) const { return turned_[channel * stride() + bin]; }

  const bool stores_packs_;
  const Params& params_;
  const Divisor<int>& tile_bins_;
  const Job& job_;
  T* const turned_;
  T* output_;
};

}  // namespace torch_ops::pool::gpu
