// Reads one pixel of a few neighbouring channels, whatever the map's strides.
#pragma once

#include "cuda/pack.cuh"

namespace torch_ops::pool::gpu {

// Channels past the `present` ones read the last again, which costs less than a test at every read.
template <class T, int kCount>
class Planes {
 public:
  __device__ Planes(const T* first, int64_t channel_stride, int present) {
    planes_[0] = cuda::computed(first);
    TORCH_OPS_UNROLL
    for (int i = 1; i < kCount; ++i)
      planes_[i] = cuda::computed(planes_[i - 1] + (i < present ? channel_stride : 0));
  }

  template <class Bytes>
  __device__ cuda::Pack<T, kCount> read(Bytes offset) const {
    return cuda::make_pack<cuda::Pack<T, kCount>>(
        [&](int i) { return cuda::load_one(cuda::plus_bytes(planes_[i], offset)); });
  }

 private:
  const T* planes_[kCount];
};

}  // namespace torch_ops::pool::gpu
