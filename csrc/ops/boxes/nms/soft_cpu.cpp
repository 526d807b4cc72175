#include <cmath>
#include <vector>

#include "core/scratch.h"
#include "core/threads.h"
#include "ops/boxes/nms/params.h"
#include "select/cpu/groups.h"
#include "select/cpu/layout.h"

namespace torch_ops::nms {

// Finds the best of several picks, each of which only ever gets worse.
template <class Real>
class Tournament {
 public:
  static constexpr Pick<Real> kNone{-std::numeric_limits<Real>::infinity(), INT32_MAX};

  [[gnu::noinline]] explicit Tournament(const std::vector<Pick<Real>>& picks)
      : nodes_(2 * picks.size()), count_(picks.size()) {
    std::copy(picks.begin(), picks.end(), nodes_.begin() + count_);
    for (size_t node = count_ - 1; node > 0; --node)
      nodes_[node] = better(nodes_[2 * node], nodes_[2 * node + 1]);
  }

  Pick<Real> best() const { return nodes_[1]; }

  void replace(size_t i, Pick<Real> pick) {
    size_t node = count_ + i;
    for (; node > 1; node /= 2) {
      nodes_[node] = pick;
      pick = better(pick, nodes_[node ^ 1]);
    }
    nodes_[node] = pick;
  }

  // Without a branch, which could not be predicted.
  static Pick<Real> better(const Pick<Real>& a, const Pick<Real>& b) {
    return {larger(a.score, b.score), a.index ^ ((a.index ^ b.index) & -int32_t{b.beats(a)})};
  }

 private:
  std::vector<Pick<Real>> nodes_;
  size_t count_;
};

}  // namespace torch_ops::nms

#define TORCH_OPS_SIMD_SOURCE "ops/boxes/nms/soft_cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::nms {
namespace {

// The best `limit` of several lists, each of which is in order.
template <class Real>
std::vector<Pick<Real>> merged(std::vector<std::vector<Pick<Real>>> lists, size_t limit) {
  for (size_t step = 1; step < lists.size(); step *= 2) {
    for (size_t i = 0; i + step < lists.size(); i += 2 * step) {
      const std::vector<Pick<Real>> a = std::move(lists[i]), b = std::move(lists[i + step]);
      lists[i].resize(a.size() + b.size());
      std::merge(a.begin(), a.end(), b.begin(), b.end(), lists[i].begin(),
                 [](Pick<Real> one, Pick<Real> other) { return one.beats(other); });
      lists[i].resize(smaller(lists[i].size(), limit));
    }
  }
  return std::move(lists[0]);
}

// One group's boxes that are still in play, in the order of their indices.
template <class Shape, class Real = typename Shape::Value>
struct Waiting {
  std::vector<Shape> boxes;
  std::vector<Real> scores;
  std::vector<int32_t> indices;

  void resize(size_t count) {
    boxes.resize(count);
    scores.resize(count);
    indices.resize(count);
  }

  // Now and then it sheds the boxes that are picked or dropped, which cost as much as the others.
  std::vector<Pick<Real>> pick(const Decay<Real>& decay, size_t limit) {
    constexpr size_t kLeastPicks = 64;
    std::vector<Pick<Real>> picks;
    picks.reserve(smaller(boxes.size(), limit));
    while (!boxes.empty() && picks.size() < limit) {
      const size_t round = smaller(larger(boxes.size() / 3, kLeastPicks), limit - picks.size());
      for (const Pick<Real>& each :
           TORCH_OPS_FOR_ACTIVE_ISA(pick_in_turn<Shape>)(boxes, scores, decay, round))
        picks.push_back({each.score, indices[each.index]});
      size_t left = 0;
      for (size_t i = 0; i < boxes.size(); ++i) {
        boxes[left] = boxes[i];
        scores[left] = scores[i];
        indices[left] = indices[i];
        left += scores[i] >= decay.min_score;
      }
      resize(left);
    }
    return picks;
  }
};

template <class Shape, class Real = typename Shape::Value>
std::vector<Pick<Real>> pick_all(const SoftParams& params) {
  const Decay<Real> decay(params);
  // Boxes that start below min_score take no part, but as in mmcv the very best is always picked.
  std::vector<Pick<Real>> entrants;
  std::vector<int64_t> ids;
  Pick<Real> best{params.scores.at<Real>(0), 0};
  for (int32_t i = 0; i < params.scores.count; ++i) {
    const Pick<Real> own{params.scores.at<Real>(i), i};
    if (std::isnan(best.score) ? !std::isnan(own.score) : own.score > best.score) best = own;
    if (!(own.score >= decay.min_score)) continue;
    entrants.push_back(own);
    ids.push_back(params.group_of(i));
  }
  if (entrants.empty()) return {best};

  constexpr int64_t kBoxesPerWorker = 300;
  const select::Groups groups(ids);
  std::vector<std::vector<Pick<Real>>> picks(groups.count());
  run_workers(groups.count(), ids.size() / kBoxesPerWorker, [&](TaskQueue& queue) {
    Waiting<Shape> waiting;
    for (int64_t group; queue.take(group);) {
      waiting.resize(groups.size_of(group));
      for (int64_t i = 0; i < groups.size_of(group); ++i) {
        const Pick<Real> entrant = entrants[groups.member(group, i)];
        waiting.boxes[i] = read_box<Shape>(params.boxes, entrant.index);
        waiting.scores[i] = entrant.score;
        waiting.indices[i] = entrant.index;
      }
      picks[group] = waiting.pick(decay, params.max_kept);
    }
  });
  return merged(std::move(picks), params.max_kept);
}

}  // namespace

void run(const CpuContext&, const SoftParams& params, const MakeSoftResult& make_result) {
  with_shape(params.boxes.format, params.is_double(), [&](auto shape) {
    const auto picks = pick_all<decltype(shape)>(params);
    const SoftResult result = make_result(picks.size());
    for (size_t rank = 0; rank < picks.size(); ++rank) result.write(rank, picks[rank]);
  });
}

}  // namespace torch_ops::nms
