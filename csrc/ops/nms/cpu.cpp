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
  TORCH_OPS_FOR_ACTIVE_ISA(strike_out<Real>)(boxes, Layout<Real>(boxes, rule), rule, kept);
  return kept;
}

template std::vector<int32_t> suppress(const std::vector<Box<float>>&, const Rule<float>&);
template std::vector<int32_t> suppress(const std::vector<Box<double>>&, const Rule<double>&);

namespace {

std::vector<Keyed> by_falling_score(const Numbers scores) {
  std::vector<Keyed> ranked(scores.rows);
  with_real_type(!fits_float(scores.dtype), [&](auto real) {
    for (int64_t i = 0; i < scores.rows; ++i)
      ranked[i] = {rank_key(static_cast<decltype(real)>(scores.at(i))), i};
  });
  sort_by_key(ranked);
  return ranked;
}

// Groups are independent problems. Sets the flag of each rank that survives in its own.
template <class Real>
void flag_survivors(const Params& params, const std::vector<Keyed>& ranked,
                    std::vector<uint8_t>& survives) {
  constexpr int64_t kBoxesPerWorker = 1000;
  const int64_t count = params.boxes.rows;
  std::vector<Keyed> grouped(count);
  for (int64_t rank = 0; rank < count; ++rank)
    grouped[rank] = {params.group_of(ranked[rank].index), rank};
  if (params.groups.data) sort_by_key(grouped);
  std::vector<int64_t> starts{0};
  for (int64_t i = 1; i <= count; ++i) {
    if (i == count || grouped[i].key != grouped[i - 1].key) starts.push_back(i);
  }

  const Rule<Real> rule{static_cast<Real>(params.threshold), 0, params.max_kept};
  run_workers(starts.size() - 1, count / kBoxesPerWorker, [&](TaskQueue& queue) {
    std::vector<Box<Real>> boxes;
    for (int64_t group; queue.take(group);) {
      const Keyed* const members = grouped.data() + starts[group];
      boxes.resize(starts[group + 1] - starts[group]);
      for (size_t i = 0; i < boxes.size(); ++i)
        boxes[i] = params.boxes.box<Real>(ranked[members[i].index].index);
      for (const int32_t position : suppress(boxes, rule)) survives[members[position].index] = true;
    }
  });
}

}  // namespace

void run(const CpuContext&, const Params& params, const MakeResult& make_result) {
  const std::vector<Keyed> ranked = by_falling_score(params.scores);
  std::vector<uint8_t> survives(ranked.size());
  with_real_type(params.boxes.dtype == DType::kFloat64,
                 [&](auto real) { flag_survivors<decltype(real)>(params, ranked, survives); });

  const int64_t length =
      smaller<int64_t>(std::count(survives.begin(), survives.end(), 1), params.max_kept);
  int64_t* const result = make_result(length);
  for (int64_t rank = 0, written = 0; written < length; written += survives[rank++])
    result[written] = ranked[rank].index;
}

}  // namespace torch_ops::nms
