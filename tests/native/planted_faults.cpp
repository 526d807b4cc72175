// One small kernel with a choice of faults, to show that the launcher and sanitizers catch them.
// Usage: planted_faults FAULT forward|reversed. Exits with 2 on a wrong result.
#include <cstdio>
#include <string>
#include <vector>

#include "bare_context.h"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"

namespace {

using namespace torch_ops::cuda;

constexpr int kThreads = 64;
enum Fault {
  kNone,
  kMissingBarrier,
  kGlobalOverrun,
  kSharedOverrun,
  kMisalignedLoad,
  kDivergentBarrier,
  kDivergentVote,
  kTooManyThreads
};
const std::string kNames[] = {"none",           "missing_barrier", "global_overrun",
                              "shared_overrun", "misaligned_load", "divergent_barrier",
                              "divergent_vote", "too_many_threads"};

struct Arguments {
  const float* source;
  float* target;
  Fault fault;
};

// Writes every fourth value in reverse order.
template <class T>
__global__ void reverse_kernel(const Launch<Arguments> launch) {
  __shared__ T values[kThreads];
  const int thread = threadIdx.x;
  const Fault fault = launch.fault;
  const int offset =
      4 * (thread + (fault == kGlobalOverrun)) + (fault == kMisalignedLoad && thread == 0);
  values[thread + (fault == kSharedOverrun)] = load_pack<4>(launch.source + offset).values[0];
  if (fault != kMissingBarrier && (fault != kDivergentBarrier || thread >= 32)) __syncthreads();
  const unsigned odd = fault != kDivergentVote || thread > 0 ? __ballot_sync(~0u, thread % 2) : 0;
  launch.target[thread] = odd == 0xaaaaaaaa ? values[kThreads - 1 - thread] : -1;
}

}  // namespace

int main(int, char** arguments) {
  int fault = 0;
  while (kNames[fault] != arguments[1]) ++fault;
  cuda_on_cpu::set_reversed(std::string(arguments[2]) == "reversed");
  std::vector<float> source(4 * kThreads), target(kThreads);
  for (size_t i = 0; i < source.size(); ++i) source[i] = i + 1;
  launch(BareContext("planted"), reverse_kernel<float>,
         {1, fault == kTooManyThreads ? 1025 : kThreads},
         Arguments{source.data(), target.data(), static_cast<Fault>(fault)});
  for (int i = 0; i < kThreads; ++i) {
    if (target[i] != source[4 * (kThreads - 1 - i)]) return std::fputs("wrong result\n", stderr), 2;
  }
}
