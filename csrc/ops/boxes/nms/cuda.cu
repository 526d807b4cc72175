#include "ops/boxes/nms/params.h"
#include "select/cuda/suppress.cuh"
#include "select/cuda/top_k.cuh"
#include "select/rank_key.h"

namespace torch_ops::nms {
namespace {

using namespace select;
using namespace select::gpu;

template <class Score, class Shape>
struct ScoredBoxes {
  using Key = RankKey<Score>;
  Params params;
  Candidate<Shape>* candidates;

  __device__ int length(int64_t) const { return static_cast<int>(params.boxes.count); }
  __device__ Key key(int64_t, int index) const { return rank_key<Score>(params.scores, index); }
  __device__ void place(int64_t, int rank, int index) const {
    candidates[rank] = {read_box<Shape>(params.boxes, index), params.group_of(index), index};
  }
};

template <class Shape>
struct WriteResult {
  Problems<Shape> solved;
  int64_t* result;
  __device__ void operator()(int64_t i) const {
    result[i] = solved.candidates[solved.kept[i]].index;
  }
};

}  // namespace

void run(const CudaContext& context, const Params& params, const MakeResult& make_result) {
  const auto count = static_cast<int>(params.boxes.count);
  with_shape(params.boxes.format, params.is_double(), [&](auto shape) {
    using Shape = decltype(shape);
    auto* const candidates = context.scratch<Candidate<Shape>>(count);
    with_real_type(!fits_float(params.scores.dtype), [&](auto score) {
      place_best(context, ScoredBoxes<decltype(score), Shape>{params, candidates}, 1, count, count);
    });
    const auto rule = params.rule<typename Shape::Value>();
    const auto solved = suppress<Shape>(context, {candidates, 1, count, rule, nullptr, nullptr});
    const int64_t length = wait_for(context, solved.kept_counts);
    for_each_index(context, length, WriteResult<Shape>{solved, make_result(length)});
  });
}

}  // namespace torch_ops::nms
