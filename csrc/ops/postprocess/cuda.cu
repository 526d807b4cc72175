// Every size is known beforehand, so nothing waits for the GPU.

#include "ops/postprocess/cuda_ranking.cuh"
#include "select/cuda/suppress_to_few.cuh"

namespace torch_ops::postprocess {
namespace {

using select::gpu::Candidate;
using select::gpu::Problems;

template <class Real>
struct Decode {
  Params params;
  Lists<Real> ranked;
  Divisor<int64_t> length;
  Candidate<Upright<Real>>* candidates;

  __device__ void operator()(int64_t i) const {
    Candidate<Upright<Real>> candidate{{}, 0, select::gpu::kPastTheEnd};
    if (const int32_t id = ranked.items[i].id; id >= 0) {
      const int32_t label = id % params.classes;
      const Anchor<Real> anchor(params, length.quotient(i), id / params.classes);
      candidate.index = anchor.decode(anchor.coded(label), candidate.box) ? id : -1;
      candidate.group = params.class_agnostic ? 0 : label;
    }
    candidates[i] = candidate;
  }
};

template <class Real>
struct Write {
  Params params;
  Lists<Real> ranked;
  Problems<Upright<Real>> solved;
  Divisor<int64_t> rows;

  __device__ void operator()(int64_t i) const {
    int64_t image = i;
    const int64_t rank = rows.take(image);
    Detection<Real> detection;
    if (solved.length > 0 && rank < solved.kept_counts[image]) {
      const int64_t at = image * solved.length + solved.kept[image * solved.rule.max_kept + rank];
      const Item<Real> item = ranked.items[at];
      detection = {solved.candidates[at].box, item.score, item.id / params.classes,
                   item.id % params.classes};
    }
    detection.write(params, i);
  }
};

template <class Real>
void select_detections(const CudaContext& context, const Params& params) {
  Write<Real> write{params, {}, {}, Divisor<int64_t>(params.max_output)};
  if (params.anchors > 0 && params.classes > 0) {
    const Lists<Real> ranked = write.ranked = rank_pairs<Real>(context, params);
    auto* const candidates =
        context.scratch<Candidate<Upright<Real>>>(ranked.count * ranked.length);
    cuda::for_each_index(context, ranked.count * ranked.length,
                         Decode<Real>{params, ranked, Divisor<int64_t>(ranked.length), candidates});
    const select::Rule<Real> rule{static_cast<Real>(params.iou_threshold), 0,
                                  smaller<int64_t>(params.max_output, ranked.length)};
    const Problems<Upright<Real>> problems{candidates, ranked.count, ranked.length,
                                           rule,       nullptr,      nullptr};
    write.solved = rule.max_kept <= select::gpu::kFewKept ? suppress_to_few(context, problems)
                                                          : suppress(context, problems);
  }
  cuda::for_each_index(context, params.images * params.max_output, write);
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_real_type(params.is_double,
                 [&](auto real) { select_detections<decltype(real)>(context, params); });
}

}  // namespace torch_ops::postprocess
