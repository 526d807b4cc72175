// Each image's top-k pairs of anchor and class, best first.
//
// The best k pairs belong to the k anchors with the highest peaks. So one kernel reads all the
// scores, and only those anchors' pairs are listed.
#pragma once

#include "ops/postprocess/anchor.h"
#include "ops/postprocess/cuda_lists.cuh"
#include "select/rule.h"

namespace torch_ops::postprocess {

inline constexpr int kPeakThreads = 256;

// A list of peaks for each level, or one for the image. With best_class_only they are pairs.
template <class Real>
struct FindPeaks {
  Params params;
  Lists<Real> peaks;
  Divisor<int64_t> lists_per_image, blocks_per_list;
  int team_shift;  // 2^team_shift neighbouring threads share an anchor
  Real floor;

  // NaN if there is none.
  __device__ Real highest_raw(const Anchor<Real>& anchor, int member) const {
    const int team = 1 << team_shift;
    Real highest = NAN;
    const auto raise_to = [&](Real raw) {
      if (params.sigmoid || is_finite(raw)) highest = std::fmax(highest, raw);
    };
    if (anchor.has_box_per_class() && !params.best_class_only) {
      for (int label = member; label < params.classes; label += team) {
        if (const Real raw = anchor.raw(label); raw >= floor && anchor.coded(label).is_sound())
          raise_to(raw);
      }
      return highest;
    }
    anchor.with_raw_values([&](const auto* values, int64_t stride) {
      TORCH_OPS_UNROLL_BY_8
      for (int label = member; label < params.classes; label += team)
        raise_to(static_cast<Real>(to_real(cuda::load_one(values + label * stride))));
    });
    return highest;
  }

  __device__ Item<Real> peak(const Anchor<Real>& anchor, int32_t index, Real highest) const {
    if (!(highest >= floor)) return {};
    const Real centerness = anchor.centerness(), score = anchor.score(highest, centerness);
    if (!anchor.passes(score)) return {};
    if (!params.best_class_only)
      return anchor.has_box_per_class() || anchor.coded(0).is_sound() ? Item<Real>{score, index}
                                                                      : Item<Real>{};
    // The sigmoid can make a lower class tie.
    for (int label = 0; label < params.classes; ++label) {
      const Real raw = anchor.raw(label);
      if (!(raw >= floor) || anchor.score(raw, centerness) != score) continue;
      return anchor.coded(label).is_sound() ? Item<Real>{score, index * params.classes + label}
                                            : Item<Real>{};
    }
    return {};
  }
};

template <class Real>
__global__ void __launch_bounds__(kPeakThreads, 2)
    peaks_kernel(const __grid_constant__ cuda::Launch<FindPeaks<Real>> launch) {
  const Params& params = launch.params;
  int64_t list = launch.block();
  const auto block = static_cast<int>(launch.blocks_per_list.take(list));
  int64_t image = list;
  const auto level = static_cast<int>(launch.lists_per_image.take(image));
  const Range<int32_t> span = params.quota == Quota::kPerLevel ? params.levels[level].span
                                                               : Range<int32_t>{0, params.anchors};
  const int thread = threadIdx.x, team = 1 << launch.team_shift, member = thread & (team - 1);
  const int place = block * (kPeakThreads >> launch.team_shift) + (thread >> launch.team_shift);
  const bool exists = place < span.size();
  const Anchor<Real> anchor(params, image, exists ? span.begin + place : 0);

  Real highest = exists ? launch.highest_raw(anchor, member) : NAN;
  for (int distance = 1; distance < team; distance *= 2)
    highest = std::fmax(highest, __shfl_sync(~0u, highest, (thread % cuda::kWarp) ^ distance));
  if (member == 0 && place < launch.peaks.length)
    launch.peaks.at(list, place) =
        exists ? launch.peak(anchor, span.begin + place, highest) : Item<Real>{};
}

template <class Real>
static Lists<Real> find_peaks(const CudaContext& context, const Params& params) {
  const int lists = params.quota == Quota::kPerLevel ? params.level_count : 1;
  int longest = lists == 1 ? params.anchors : 1;
  for (int level = 0; level < lists; ++level)
    longest = larger(longest, params.levels[level].span.size());
  // A team reads whole sectors of adjacent classes, and still has several loads in flight.
  int team_shift = 0;
  while (params.levels[0].scores.class_stride == 1 && team_shift < 5 &&
         params.classes >> team_shift >= 12)
    ++team_shift;
  const int64_t blocks = ceil_div(longest, kPeakThreads >> team_shift);
  const FindPeaks<Real> arguments{
      params,
      Lists<Real>::make(context, params.images * lists, longest),
      Divisor<int64_t>(lists),
      Divisor<int64_t>(blocks),
      team_shift,
      static_cast<Real>(lowest_raw_for(params, static_cast<Real>(params.score_threshold)))};
  cuda::launch(context, peaks_kernel<Real>, {arguments.peaks.count * blocks, kPeakThreads},
               arguments);
  return arguments.peaks;
}

// Lists the pairs of some peaks' anchors: those of a list together, or a list for each class.
template <class Real>
struct ListPairs {
  Params params;
  Lists<Real> peaks, pairs;
  Divisor<int64_t> classes, places, lists_per_image;

  __device__ Item<Real> pair(int64_t list, Item<Real> peak, int32_t label) const {
    if (peak.id < 0) return {};
    if (params.best_class_only) return peak.id % params.classes == label ? peak : Item<Real>{};
    const Anchor<Real> anchor(params, lists_per_image.quotient(list), peak.id);
    const Real score = anchor.score(anchor.raw(label), anchor.centerness());
    if (!anchor.passes(score) || !anchor.coded(label).is_sound()) return {};
    return {score, peak.id * params.classes + label};
  }

  __device__ void operator()(int64_t i) const {
    int64_t list = i;
    const auto label = static_cast<int32_t>(classes.take(list));
    const auto place = static_cast<int>(places.take(list));
    Item<Real>& target = params.quota == Quota::kPerClass
                             ? pairs.at(list * params.classes + label, place)
                             : pairs.items[i];
    target = pair(list, peaks.at(list, place), label);
  }
};

template <class Real>
static Lists<Real> list_pairs(const CudaContext& context, const Params& params,
                              const Lists<Real>& peaks) {
  const auto by_class = Lists<Real>::make(context, peaks.count * params.classes, peaks.length);
  const auto pairs = params.quota == Quota::kPerClass ? by_class : by_class.joined(params.classes);
  cuda::for_each_index(context, pairs.count * pairs.length,
                       ListPairs<Real>{params, peaks, pairs, Divisor<int64_t>(params.classes),
                                       Divisor<int64_t>(peaks.length),
                                       Divisor<int64_t>(peaks.count / params.images)});
  return pairs;
}

// Every list is kept in an order in which ties go to the lower pair.
template <class Real>
static Lists<Real> rank_pairs(const CudaContext& context, const Params& params) {
  constexpr int64_t kAll = INT32_MAX;
  const bool per_class = params.quota == Quota::kPerClass;
  Lists<Real> lists = find_peaks<Real>(context, params);
  if (per_class || (!params.best_class_only && params.classes > 1)) {
    if (!per_class && params.top_n < lists.length)
      lists = ordered(context, ordered(context, lists, Order::kByScore, params.top_n), Order::kById,
                      kAll);
    lists = list_pairs(context, params, lists);
  }
  lists = ordered(context, lists, Order::kByScore, params.top_n);
  if (params.quotas() == 1) return lists;
  context.check(int64_t{lists.length} * params.quotas() < select::kBoxLimit,
                "on CUDA, an image's levels must have room for fewer than 2^30 candidates; got ",
                params.quotas(), " levels of ", lists.length);
  lists = lists.joined(params.quotas());
  if (per_class) lists = ordered(context, lists, Order::kById, kAll);
  return ordered(context, lists, Order::kByScore, kAll);
}

}  // namespace torch_ops::postprocess
