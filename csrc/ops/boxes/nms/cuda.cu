#include "ops/boxes/nms/params.h"
#include "select/cuda/suppress.cuh"
#include "select/cuda/top_k.cuh"
#include "select/rank_key.h"

namespace torch_ops::nms {
namespace {

using namespace select;
using namespace select::gpu;

template <class Shape>
__device__ Candidate<Shape> candidate_at(const Params& params, int index) {
  const Shape box = read_box<Shape>(params.boxes, index);
  if constexpr (kIsRotated<Shape>) {
    return {box, params.group_of(index), index, measure(box)};
  } else {
    return {box, params.group_of(index), index};
  }
}

// The ranking kernels are large, so every shape shares them. They read the usual shape
// themselves, which spares it a launch, and write an order for the others.
using Usual = Upright<float>;

template <class Score>
struct ScoredBoxes {
  using Key = RankKey<Score>;
  Params params;
  Candidate<Usual>* candidates;  // one of these is null
  int32_t* order;

  __device__ int length(int64_t) const { return static_cast<int>(params.boxes.count); }
  __device__ Key key(int64_t, int index) const { return rank_key<Score>(params.scores, index); }
  __device__ void place(int64_t, int rank, int index) const {
    if (order) {
      order[rank] = index;
    } else {
      candidates[rank] = candidate_at<Usual>(params, index);
    }
  }
};

template <class Shape>
struct ReadInOrder {
  Params params;
  const int32_t* order;
  Candidate<Shape>* candidates;
  __device__ void operator()(int64_t i) const {
    candidates[i] = candidate_at<Shape>(params, order[i]);
  }
};

template <class Shape>
const Candidate<Shape>* best_first(const CudaContext& context, const Params& params) {
  const auto count = static_cast<int>(params.boxes.count);
  auto* const candidates = context.scratch<Candidate<Shape>>(count);
  const auto rank = [&](Candidate<Usual>* usual, int32_t* order) {
    with_real_type(!fits_float(params.scores.dtype), [&](auto score) {
      place_best(context, ScoredBoxes<decltype(score)>{params, usual, order}, 1, count, count);
    });
  };
  if constexpr (std::is_same_v<Shape, Usual>) {
    rank(candidates, nullptr);
  } else {
    int32_t* const order = context.scratch<int32_t>(count);
    rank(nullptr, order);
    for_each_index(context, count, ReadInOrder<Shape>{params, order, candidates});
  }
  return candidates;
}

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
    const Candidate<Shape>* const candidates = best_first<Shape>(context, params);
    const auto rule = params.rule<typename Shape::Value>();
    const auto solved = suppress<Shape>(context, {candidates, 1, count, rule, nullptr, nullptr});
    const int64_t length = wait_for(context, solved.kept_counts);
    for_each_index(context, length, WriteResult<Shape>{solved, make_result(length)});
  });
}

}  // namespace torch_ops::nms
