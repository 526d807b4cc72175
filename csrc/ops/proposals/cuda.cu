// Decodes the best of each level into one NMS problem per image and level, and merges what is
// kept. Every size is known beforehand, so nothing waits for the GPU.
#include "ops/nms/cuda.cuh"

#include "core/ranking.h"
#include "cuda/ranking.cuh"
#include "ops/proposals/geometry.h"

namespace torch_ops::proposals {
namespace {

using namespace nms::gpu;

// A problem is one level of one image.
template <class Real>
struct NetworkOutputs {
  using Key = RankKey<Real>;
  Params params;
  Divisor<int64_t> levels;
  int top;
  Candidate<Real>* candidates;  // [problem][rank], as the scores are
  Real* scores;

  __device__ int length(int64_t problem) const {
    return static_cast<int>(params.levels[levels.take(problem)].anchors.rows);
  }

  __device__ Key key(int64_t problem, int index) const {
    const RawCandidate<Real> raw = read(problem, index);
    return raw.can_rank(params) ? rank_key(raw.score) : kLastRank<Real>;
  }

  __device__ void place(int64_t problem, int rank, int index) const {
    Candidate<Real> candidate{{}, 0, -1};
    if (index >= 0) {
      const RawCandidate<Real> raw = read(problem, index);
      if (raw.can_rank(params) && decode(params, levels.quotient(problem), raw, candidate.box))
        candidate.index = index;
      scores[problem * top + rank] = raw.score;
    }
    candidates[problem * top + rank] = candidate;
  }

  __device__ RawCandidate<Real> read(int64_t problem, int index) const {
    const Level& level = params.levels[levels.take(problem)];
    return read_candidate<Real>(level, problem, index);
  }
};

// A kept box's row is its rank in its own level plus the number of better ones in the others.
template <class Real>
struct Merge {
  Params params;
  Problems<Real> solved;
  const Real* scores;

  __device__ int64_t position(int64_t problem, int64_t rank) const {
    return problem * solved.length + solved.kept[problem * solved.rule.max_kept + rank];
  }

  __device__ void operator()(int64_t i) const {
    const int64_t top_n = params.post_nms_top_n, own = i / top_n, rank = i % top_n;
    const int64_t image = own / params.level_count, first = image * params.level_count;
    int64_t total = 0;
    for (int level = 0; level < params.level_count; ++level)
      total += solved.kept_counts[first + level];
    if (own == first && rank >= total) write_padding<Real>(params, image * top_n + rank);
    if (rank >= solved.kept_counts[own]) return;

    const Real score = scores[position(own, rank)];
    int64_t row = rank;
    for (int64_t other = first; other < first + params.level_count; ++other) {
      int better = 0;
      for (int end = other == own ? 0 : solved.kept_counts[other]; better < end;) {
        const int middle = (better + end) / 2;
        const Real rival = scores[position(other, middle)];
        if (rival > score || (rival == score && other < own)) {
          better = middle + 1;
        } else {
          end = middle;
        }
      }
      row += better;
    }
    if (row < top_n)
      write_row(params, image * top_n + row, image, solved.candidates[position(own, rank)].box,
                score);
  }
};

template <class Real>
void generate(const CudaContext& context, const Params& params) {
  const int64_t problems = params.image_sizes.rows * params.level_count;
  int longest = 1;
  for (int level = 0; level < params.level_count; ++level)
    longest = larger(longest, static_cast<int>(params.levels[level].anchors.rows));
  const auto top = static_cast<int>(smaller<int64_t>(longest, params.pre_nms_top_n));
  const NetworkOutputs<Real> outputs{params, Divisor<int64_t>(params.level_count), top,
                                     context.scratch<Candidate<Real>>(problems * top),
                                     context.scratch<Real>(problems * top)};
  place_best(context, outputs, problems, longest, top);
  const auto solved = suppress<Real>(
      context, {outputs.candidates, problems, top, nms_rule<Real>(params, top), nullptr, nullptr});
  for_each_index(context, problems * params.post_nms_top_n,
                 Merge<Real>{params, solved, outputs.scores});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_real_type(params.is_double, [&](auto real) { generate<decltype(real)>(context, params); });
}

}  // namespace torch_ops::proposals
