#include "core/ranking.h"
#include "ops/nms/cuda.cuh"

namespace torch_ops::nms {
namespace {

using namespace gpu;

template <class Real>
struct WriteKeys {
  Numbers scores;
  RankKey<Real>* keys;
  __device__ void operator()(int64_t i) const {
    keys[i] = rank_key(static_cast<Real>(scores.at(i)));
  }
};

template <class Real>
struct GatherCandidates {
  Params params;
  const int64_t* order;
  Candidate<Real>* candidates;
  __device__ void operator()(int64_t i) const {
    candidates[i] = {params.boxes.box<Real>(order[i]), params.group_of(order[i]), false};
  }
};

struct WriteResult {
  const int64_t* order;
  const int32_t* kept;
  int64_t* result;
  __device__ void operator()(int64_t i) const { result[i] = order[kept[i]]; }
};

}  // namespace

void run(const CudaContext& context, const Params& params, const MakeResult& make_result) {
  const int64_t count = params.boxes.rows;
  const int64_t* order = nullptr;
  with_real_type(!fits_float(params.scores.dtype), [&](auto real) {
    using Real = decltype(real);
    order = context.argsort(1, count, sizeof real, [&](void* keys) {
      for_each_index(context, count,
                     WriteKeys<Real>{params.scores, static_cast<RankKey<Real>*>(keys)});
    });
  });
  with_real_type(params.boxes.dtype == DType::kFloat64, [&](auto real) {
    using Real = decltype(real);
    auto* const candidates = context.scratch<Candidate<Real>>(count);
    for_each_index(context, count, GatherCandidates<Real>{params, order, candidates});
    const Rule<Real> rule{static_cast<Real>(params.threshold), 0, params.max_kept};
    const auto solved = suppress<Real>(context, {candidates, 1, count, rule, nullptr, nullptr});
    const int64_t length = wait_for(context, solved.kept_counts);
    for_each_index(context, length, WriteResult{order, solved.kept, make_result(length)});
  });
}

}  // namespace torch_ops::nms
