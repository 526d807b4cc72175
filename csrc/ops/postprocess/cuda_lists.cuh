// Lists of scored anchors or pairs on the device, and putting them in order.
#pragma once

#include "select/cuda/top_k.cuh"
#include "select/rank_key.h"

namespace torch_ops::postprocess {

template <class Real>
struct alignas(2 * sizeof(Real)) Item {
  Real score = -INFINITY;
  int32_t id = -1;  // an anchor, or anchor * classes + class; -1 in an unused place
};

template <class Real>
struct Lists {
  Item<Real>* items;  // [count][length]
  int64_t count;
  int length;

  static Lists make(const CudaContext& context, int64_t count, int length) {
    return {context.scratch<Item<Real>>(count * length), count, length};
  }

  // With every `parts` consecutive lists as one.
  Lists joined(int parts) const { return {items, count / parts, length * parts}; }

  __device__ Item<Real>& at(int64_t list, int index) const { return items[list * length + index]; }
};

enum class Order : int8_t { kByScore, kById };

// The Scores for place_best.
template <class Real>
struct Reordering {
  using Key = select::RankKey<Real>;
  Lists<Real> from, to;
  Order order;

  __device__ int length(int64_t) const { return from.length; }

  __device__ Key key(int64_t list, int index) const {
    const Item<Real> item = from.at(list, index);
    if (item.id < 0) return select::kLastRank<Real>;
    return order == Order::kById ? item.id : select::rank_key(item.score);
  }

  __device__ void place(int64_t list, int rank, int index) const {
    to.at(list, rank) = from.at(list, index);
  }
};

// The first `most` of each list in that order. Ties keep theirs.
template <class Real>
static Lists<Real> ordered(const CudaContext& context, const Lists<Real>& lists, Order order,
                           int64_t most) {
  const auto top = static_cast<int>(smaller<int64_t>(lists.length, most));
  const auto result = Lists<Real>::make(context, lists.count, top);
  select::gpu::place_best(context, Reordering<Real>{lists, result, order}, lists.count,
                          lists.length, top);
  return result;
}

}  // namespace torch_ops::postprocess
