#include "ops/nms/cuda.cuh"

#include "core/ranking.h"
#include "cuda/ranking.cuh"

namespace torch_ops::nms {
namespace {

using namespace gpu;

template <class Score, class Real>
struct ScoredBoxes {
  using Key = RankKey<Score>;
  Params params;
  Candidate<Real>* candidates;

  __device__ int length(int64_t) const { return static_cast<int>(params.boxes.rows); }
  __device__ Key key(int64_t, int index) const { return rank_key(params.scores.at<Score>(index)); }
  __device__ void place(int64_t, int rank, int index) const {
    candidates[rank] = {params.boxes.box<Real>(index), params.group_of(index), index};
  }
};

template <class Real>
struct WriteResult {
  Problems<Real> solved;
  int64_t* result;
  __device__ void operator()(int64_t i) const {
    result[i] = solved.candidates[solved.kept[i]].index;
  }
};

}  // namespace

void run(const CudaContext& context, const Params& params, const MakeResult& make_result) {
  const auto count = static_cast<int>(params.boxes.rows);
  with_real_type(params.boxes.dtype == DType::kFloat64, [&](auto real) {
    using Real = decltype(real);
    auto* const candidates = context.scratch<Candidate<Real>>(count);
    with_real_type(!fits_float(params.scores.dtype), [&](auto score) {
      place_best(context, ScoredBoxes<decltype(score), Real>{params, candidates}, 1, count, count);
    });
    const Rule<Real> rule{static_cast<Real>(params.threshold), 0, params.max_kept};
    const auto solved = suppress<Real>(context, {candidates, 1, count, rule, nullptr, nullptr});
    const int64_t length = wait_for(context, solved.kept_counts);
    for_each_index(context, length, WriteResult<Real>{solved, make_result(length)});
  });
}

}  // namespace torch_ops::nms
