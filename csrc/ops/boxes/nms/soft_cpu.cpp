#include <cmath>
#include <vector>

#include "core/scratch.h"
#include "core/threads.h"
#include "ops/boxes/nms/params.h"
#include "select/cpu/grid.h"
#include "select/cpu/groups.h"

namespace torch_ops::nms {

// Finds the best of several picks, each of which only ever gets worse.
template <class Real>
class Tournament {
 public:
  static constexpr Pick<Real> kNone{-std::numeric_limits<Real>::infinity(), INT32_MAX};

  template <class PickOf>
  Tournament(size_t count, PickOf pick_of) : nodes_(2 * count), count_(count) {
    for (size_t i = 0; i < count; ++i) nodes_[count + i] = pick_of(i);
    for (size_t node = count - 1; node > 0; --node)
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
  const auto pick_in_turn = TORCH_OPS_FOR_ACTIVE_ISA(pick_in_turn<Shape>);
  const select::Groups groups(ids);
  std::vector<std::vector<Pick<Real>>> picks(groups.count());
  run_workers(groups.count(), ids.size() / kBoxesPerWorker, [&](TaskQueue& queue) {
    std::vector<Shape> boxes;
    std::vector<Real> scores;
    for (int64_t group; queue.take(group);) {
      boxes.resize(groups.size_of(group));
      scores.resize(boxes.size());
      for (size_t i = 0; i < boxes.size(); ++i) {
        const Pick<Real> entrant = entrants[groups.member(group, i)];
        boxes[i] = read_box<Shape>(params.boxes, entrant.index);
        scores[i] = entrant.score;
      }
      picks[group] = pick_in_turn(boxes, scores, decay, params.max_kept);
      for (Pick<Real>& pick : picks[group])
        pick.index = entrants[groups.member(group, pick.index)].index;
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
