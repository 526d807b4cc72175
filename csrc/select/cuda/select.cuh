// Selection on CUDA. Each part of each image is one problem for the top-k and for suppression.
// Every size is known beforehand, so nothing waits for the GPU.
#pragma once

#include "select/cuda/suppress.cuh"
#include "select/cuda/top_k.cuh"
#include "select/rank_key.h"
#include "select/selection.h"

namespace torch_ops::select {
namespace gpu {

// The Scores for place_best, which decodes the best into `candidates`.
template <class Source>
struct Decoding {
  using Shape = typename Source::Shape;
  using Real = typename Shape::Value;
  using Key = RankKey<Real>;
  Source source;
  Selection selection;
  Divisor<int64_t> parts;
  int top;
  Candidate<Shape>* candidates;  // [problem][rank], as the scores are
  Real* scores;

  __device__ int length(int64_t problem) const {
    return source.length(static_cast<int>(parts.take(problem)));
  }

  __device__ auto read(int64_t problem, int index) const {
    const auto part = static_cast<int>(parts.take(problem));
    return source.read(problem, part, index);
  }

  __device__ Key key(int64_t problem, int index) const {
    const auto raw = read(problem, index);
    return selection.can_rank(source, raw) ? rank_key(raw.score) : kLastRank<Real>;
  }

  __device__ void place(int64_t problem, int rank, int index) const {
    Candidate<Shape> candidate{{}, 0, -1};
    if (index >= 0) {
      const auto raw = read(problem, index);
      if (selection.can_rank(source, raw) &&
          source.decode(parts.quotient(problem), raw, candidate.box))
        candidate.index = index;
      candidate.group = raw.group;
      scores[problem * top + rank] = raw.score;
    }
    candidates[problem * top + rank] = candidate;
  }
};

// A kept box's row is its rank in its own part plus the number of better ones in the others.
template <class Source>
struct Merge : Decoding<Source> {
  Problems<typename Source::Shape> solved;

  __device__ int64_t position(int64_t problem, int64_t rank) const {
    return problem * solved.length + solved.kept[problem * solved.rule.max_kept + rank];
  }

  // Of two equal scores, the earlier part's is better.
  template <class Real>
  __device__ int count_better(int64_t problem, Real score, bool wins_ties) const {
    int better = 0;
    for (int end = solved.kept_counts[problem]; better < end;) {
      const int middle = (better + end) / 2;
      const Real rival = this->scores[position(problem, middle)];
      if (rival > score || (rival == score && wins_ties)) {
        better = middle + 1;
      } else {
        end = middle;
      }
    }
    return better;
  }

  __device__ void operator()(int64_t i) const {
    const int64_t max_output = this->selection.max_output, own = i / max_output,
                  rank = i % max_output;
    const int64_t image = this->parts.quotient(own);
    const Range<int64_t> problems{image * this->parts.value(), (image + 1) * this->parts.value()};
    int64_t total = 0;
    for (int64_t other = problems.begin; other < problems.end; ++other)
      total += solved.kept_counts[other];
    if (own == problems.begin && rank >= total) this->source.write_padding(image, rank);
    if (rank >= solved.kept_counts[own]) return;

    const auto score = this->scores[position(own, rank)];
    int64_t row = rank;
    for (int64_t other = problems.begin; other < problems.end; ++other) {
      if (other != own) row += count_better(other, score, other < own);
    }
    if (row < max_output)
      this->source.write(image, row, solved.candidates[position(own, rank)].box, score);
  }
};

}  // namespace gpu

template <class Source>
void select_boxes(const CudaContext& context, const Source& source, const Selection& selection) {
  using namespace gpu;
  using Shape = typename Source::Shape;
  using Real = typename Shape::Value;
  const int64_t problems = selection.images * selection.parts;
  int longest = 1;
  for (int part = 0; part < selection.parts; ++part) longest = larger(longest, source.length(part));
  const auto top = static_cast<int>(smaller<int64_t>(longest, selection.top_n));
  const Decoding<Source> decoding{source,
                                  selection,
                                  Divisor<int64_t>(selection.parts),
                                  top,
                                  context.scratch<Candidate<Shape>>(problems * top),
                                  context.scratch<Real>(problems * top)};
  place_best(context, decoding, problems, longest, top);
  const auto solved = suppress<Shape>(context, {decoding.candidates, problems, top,
                                                selection.rule_for<Real>(top), nullptr, nullptr});
  for_each_index(context, problems * selection.max_output, Merge<Source>{decoding, solved});
}

}  // namespace torch_ops::select
