#include "ops/rearrange/cuda_gather.cuh"
#include "ops/rearrange/cuda_tiles.cuh"

namespace torch_ops::rearrange {

void run(const CudaContext& context, const Plan& plan) {
  if (!tiles::move_if_suited(context, plan)) gathering::gather(context, plan);
}

}  // namespace torch_ops::rearrange
