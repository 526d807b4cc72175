#include "select/cpu/suppress.h"

#include "core/scratch.h"
#include "core/sort.h"
#include "core/threads.h"
#include "select/cpu/grid.h"

#define TORCH_OPS_SIMD_SOURCE "select/cpu/suppress_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::select {
namespace {

template <class Shape, class Real>
std::vector<int32_t> suppress_group(const std::vector<Shape>& boxes, const Rule<Real>& rule) {
  std::vector<int32_t> kept;
  kept.reserve(smaller<int64_t>(boxes.size(), rule.max_kept));
  TORCH_OPS_FOR_ACTIVE_ISA(strike_out<Shape, Real>)(boxes, rule, kept);
  return kept;
}

}  // namespace

template <class Shape>
std::vector<int32_t> suppress(const std::vector<Shape>& boxes, const std::vector<int64_t>& groups,
                              const Rule<typename Shape::Value>& rule) {
  if (std::adjacent_find(groups.begin(), groups.end(), std::not_equal_to<>{}) == groups.end())
    return suppress_group(boxes, rule);

  // Groups are independent problems.
  constexpr int64_t kBoxesPerWorker = 1000;
  const int64_t count = boxes.size();
  std::vector<Keyed> grouped(count);
  for (int64_t rank = 0; rank < count; ++rank) grouped[rank] = {groups[rank], rank};
  sort_by_key(grouped);
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= count; ++i) {
    if (i == count || grouped[i].key != grouped[i - 1].key) starts.push_back(i);
  }

  std::vector<uint8_t> survives(count);
  run_workers(starts.size() - 1, count / kBoxesPerWorker, [&](TaskQueue& queue) {
    std::vector<Shape> own;
    for (int64_t group; queue.take(group);) {
      const Keyed* const members = grouped.data() + starts[group];
      own.resize(starts[group + 1] - starts[group]);
      for (size_t i = 0; i < own.size(); ++i) own[i] = boxes[members[i].index];
      for (const int32_t position : suppress_group(own, rule))
        survives[members[position].index] = true;
    }
  });
  std::vector<int32_t> ranks(count);
  int64_t length = 0;
  for (int32_t rank = 0; rank < count; length += survives[rank++]) ranks[length] = rank;
  ranks.resize(smaller(length, rule.max_kept));
  return ranks;
}

#define TORCH_OPS_INSTANTIATE_SUPPRESS(...)                               \
  template std::vector<int32_t> suppress(const std::vector<__VA_ARGS__>&, \
                                         const std::vector<int64_t>&,     \
                                         const Rule<__VA_ARGS__::Value>&)

TORCH_OPS_INSTANTIATE_SUPPRESS(Upright<float>);
TORCH_OPS_INSTANTIATE_SUPPRESS(Upright<double>);

}  // namespace torch_ops::select
