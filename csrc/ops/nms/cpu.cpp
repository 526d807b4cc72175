#include "ops/nms/cpu.h"

#include "binding/threads.h"
#include "core/ranking.h"
#include "core/scratch.h"
#include "core/sort.h"
#include "ops/nms/cpu_grid.h"

#define TORCH_OPS_SIMD_SOURCE "ops/nms/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::nms {

template <class Real>
std::vector<int32_t> suppress(const std::vector<Box<Real>>& boxes, const Rule<Real>& rule) {
  std::vector<int32_t> kept;
  kept.reserve(smaller<int64_t>(boxes.size(), rule.max_kept));
  TORCH_OPS_FOR_ACTIVE_ISA(strike_out<Real>)(boxes, rule, kept);
  return kept;
}

template std::vector<int32_t> suppress(const std::vector<Box<float>>&, const Rule<float>&);
template std::vector<int32_t> suppress(const std::vector<Box<double>>&, const Rule<double>&);

namespace {

std::vector<Keyed> by_falling_score(const Numbers scores) {
  std::vector<Keyed> ranked(scores.rows);
  with_real_type(!fits_float(scores.dtype), [&](auto real) {
    for (int64_t i = 0; i < scores.rows; ++i) ranked[i] = {rank_key<decltype(real)>(scores, i), i};
  });
  sort_by_key(ranked);
  return ranked;
}

template <class Real>
std::vector<int32_t> surviving_ranks(const Params& params, const std::vector<Keyed>& ranked) {
  const Rule<Real> rule{static_cast<Real>(params.threshold), 0, params.max_kept};
  const Numbers table = params.boxes;
  std::vector<Box<Real>> boxes(ranked.size());
  for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = table.box<Real>(ranked[i].index);
  if (!params.groups.data) return suppress(boxes, rule);

  // Groups are independent problems.
  constexpr int64_t kBoxesPerWorker = 1000;
  const int64_t count = table.rows;
  std::vector<Keyed> grouped(count);
  for (int64_t rank = 0; rank < count; ++rank)
    grouped[rank] = {params.group_of(ranked[rank].index), rank};
  sort_by_key(grouped);
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= count; ++i) {
    if (i == count || grouped[i].key != grouped[i - 1].key) starts.push_back(i);
  }

  std::vector<uint8_t> survives(count);
  run_workers(starts.size() - 1, count / kBoxesPerWorker, [&](TaskQueue& queue) {
    std::vector<Box<Real>> own;
    for (int64_t group; queue.take(group);) {
      const Keyed* const members = grouped.data() + starts[group];
      own.resize(starts[group + 1] - starts[group]);
      for (size_t i = 0; i < own.size(); ++i) own[i] = boxes[members[i].index];
      for (const int32_t position : suppress(own, rule)) survives[members[position].index] = true;
    }
  });
  std::vector<int32_t> ranks(count);
  int64_t length = 0;
  for (int32_t rank = 0; rank < count; length += survives[rank++]) ranks[length] = rank;
  ranks.resize(smaller(length, params.max_kept));
  return ranks;
}

}  // namespace

void run(const CpuContext&, const Params& params, const MakeResult& make_result) {
  const std::vector<Keyed> ranked = by_falling_score(params.scores);
  with_real_type(params.is_double(), [&](auto real) {
    const std::vector<int32_t> ranks = surviving_ranks<decltype(real)>(params, ranked);
    int64_t* result = make_result(ranks.size());
    for (const int32_t rank : ranks) *result++ = ranked[rank].index;
  });
}

}  // namespace torch_ops::nms
