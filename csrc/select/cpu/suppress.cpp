#include "select/cpu/suppress.h"

#include "core/scratch.h"
#include "core/threads.h"
#include "select/cpu/groups.h"
#include "select/cpu/layout.h"
#include "select/cpu/ranking.h"

#define TORCH_OPS_SIMD_SOURCE "select/cpu/suppress_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::select {

template <class Shape>
std::vector<int32_t> suppress_unranked(const std::vector<Shape>& boxes, const Keys& keys,
                                       const Rule<typename Shape::Value>& rule) {
  std::vector<int32_t> kept;
  kept.reserve(smaller<int64_t>(boxes.size(), rule.max_kept));
  TORCH_OPS_FOR_ACTIVE_ISA(strike_out<Shape, typename Shape::Value>)(boxes, keys, rule, kept);
  return kept;
}

template <class Shape>
std::vector<int32_t> suppress(const std::vector<Shape>& boxes, const std::vector<int64_t>& groups,
                              const Rule<typename Shape::Value>& rule) {
  if (std::adjacent_find(groups.begin(), groups.end(), std::not_equal_to<>{}) == groups.end())
    return suppress_unranked(boxes, {}, rule);

  constexpr int64_t kBoxesPerWorker = 1000;
  const int64_t count = boxes.size();
  const Groups split(groups);
  std::vector<uint8_t> survives(count);
  run_workers(split.count(), count / kBoxesPerWorker, [&](TaskQueue& queue) {
    std::vector<Shape> own;
    for (int64_t group; queue.take(group);) {
      if (split.size_of(group) == 1) {
        survives[split.member(group, 0)] = true;
        continue;
      }
      own.resize(split.size_of(group));
      for (size_t i = 0; i < own.size(); ++i) own[i] = boxes[split.member(group, i)];
      for (const int32_t position : suppress_unranked(own, {}, rule))
        survives[split.member(group, position)] = true;
    }
  });
  std::vector<int32_t> ranks(count);
  int64_t length = 0;
  for (int32_t rank = 0; rank < count; length += survives[rank++]) ranks[length] = rank;
  ranks.resize(smaller(length, rule.max_kept));
  return ranks;
}

#define TORCH_OPS_INSTANTIATE_SUPPRESS(...)                                                     \
  template std::vector<int32_t> suppress_unranked(const std::vector<__VA_ARGS__>&, const Keys&, \
                                                  const Rule<__VA_ARGS__::Value>&);             \
  template std::vector<int32_t> suppress(const std::vector<__VA_ARGS__>&,                       \
                                         const std::vector<int64_t>&,                           \
                                         const Rule<__VA_ARGS__::Value>&)

TORCH_OPS_INSTANTIATE_SUPPRESS(Upright<float>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Upright<double>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Rotated<float>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Rotated<double>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Aligned<3, float>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Aligned<3, double>);

}  // namespace torch_ops::select
