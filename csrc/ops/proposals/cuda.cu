// Sorts each level, decodes the best into one NMS problem per image and level, and merges what is
// kept. Every size is known beforehand, so nothing waits for the GPU.
#include "ops/nms/cuda.cuh"

#include "core/ranking.h"
#include "ops/proposals/geometry.h"

namespace torch_ops::proposals {
namespace {

using namespace nms::gpu;

template <class Real>
struct WriteKeys {
  Params params;
  int level;
  RankKey<Real>* keys;  // [image][candidate]

  __device__ void operator()(int64_t i) const {
    const int64_t count = params.levels[level].anchors.rows;
    const auto raw =
        read_candidate<Real>(params.levels[level], i / count, static_cast<int32_t>(i % count));
    keys[i] = raw.can_rank(params) ? rank_key(raw.score) : kLastRank<Real>;
  }
};

template <class Real>
struct Decode {
  Params params;
  const int64_t* orders[kMaxLevels];
  int64_t length;
  Candidate<Real>* candidates;  // [image][level][rank], as the scores are
  Real* scores;

  __device__ void operator()(int64_t i) const {
    const int64_t rank = i % length, level = i / length % params.level_count,
                  image = i / length / params.level_count;
    const int64_t count = params.levels[level].anchors.rows;
    Candidate<Real> candidate{{}, 0, true};
    if (rank < count) {
      const auto index = static_cast<int32_t>(orders[level][image * count + rank]);
      const auto raw = read_candidate<Real>(params.levels[level], image, index);
      candidate.dropped = !raw.can_rank(params) || !decode(params, image, raw, candidate.box);
      scores[i] = raw.score;
    }
    candidates[i] = candidate;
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
  const int64_t images = params.image_sizes.rows, problems = images * params.level_count;
  Decode<Real> decode{params, {}, 1, nullptr, nullptr};
  for (int level = 0; level < params.level_count; ++level) {
    const int64_t count = params.levels[level].anchors.rows;
    decode.length = larger(decode.length, smaller(count, params.pre_nms_top_n));
    if (count == 0) continue;
    decode.orders[level] = context.argsort(images, count, sizeof(Real), [&](void* keys) {
      for_each_index(context, images * count,
                     WriteKeys<Real>{params, level, static_cast<RankKey<Real>*>(keys)});
    });
  }
  decode.candidates = context.scratch<Candidate<Real>>(problems * decode.length);
  decode.scores = context.scratch<Real>(problems * decode.length);
  for_each_index(context, problems * decode.length, decode);
  const auto solved =
      suppress<Real>(context, {decode.candidates, problems, decode.length,
                               nms_rule<Real>(params, decode.length), nullptr, nullptr});
  for_each_index(context, problems * params.post_nms_top_n,
                 Merge<Real>{params, solved, decode.scores});
}

}  // namespace

void run(const CudaContext& context, const Params& params) {
  with_real_type(params.is_double, [&](auto real) { generate<decltype(real)>(context, params); });
}

}  // namespace torch_ops::proposals
