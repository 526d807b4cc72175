// Finds the streams and the packed runs in a copy between any strides and a dense output.
#pragma once

#include <algorithm>
#include <optional>

#include "core/portable.h"
#include "ops/rearrange/params.h"

namespace torch_ops::rearrange {

// The fewest loops that make the same copy, in the output's order.
inline std::vector<Loop> fewest_loops(std::vector<Loop> loops) {
  std::sort(loops.begin(), loops.end(), [](const Loop& a, const Loop& b) { return a.to > b.to; });
  size_t count = 0;
  for (const Loop loop : loops) {
    if (loop.size == 1) continue;
    if (count > 0 && loops[count - 1].from == loop.size * loop.from) {
      loops[count - 1] = {loops[count - 1].size * loop.size, loop.from, loop.to};
    } else {
      loops[count++] = loop;
    }
  }
  loops.resize(count);
  return loops;
}

// The plan whose packed side is `to`, if one loop is contiguous on the `from` side and the loops
// inside it are dense on the `to` side.
inline std::optional<Plan> find_streams(const std::vector<Loop>& loops, int64_t element_bytes) {
  const auto along = std::find_if(loops.begin(), loops.end(),
                                  [&](const Loop& loop) { return loop.from == element_bytes; });
  if (along == loops.end() || along->to > kMaxWays * element_bytes) return {};
  Plan plan{};
  plan.element_bytes = element_bytes;
  plan.length = along->size;
  plan.ways = 1;
  for (const Loop& loop : loops) {
    if (&loop != &*along) (loop.to < along->to ? plan.way_loops : plan.loops).push_back(loop);
  }
  std::sort(plan.way_loops.begin(), plan.way_loops.end(),
            [](const Loop& a, const Loop& b) { return a.to > b.to; });
  for (auto loop = plan.way_loops.rbegin(); loop != plan.way_loops.rend(); ++loop) {
    if (loop->to != plan.ways * element_bytes) return {};
    plan.ways *= loop->size;
  }
  if (along->to != plan.ways * element_bytes) return {};
  return plan;
}

// `loops` go from the input to the output, which they must cover densely.
inline Plan make_plan(const void* input, void* output, std::vector<Loop> loops,
                      int64_t element_bytes, bool for_cpu) {
  int64_t output_bytes = element_bytes;
  for (const Loop& loop : loops) output_bytes *= loop.size;
  loops = fewest_loops(std::move(loops));

  // What is contiguous on both sides moves as one.
  int64_t run_bytes = element_bytes;
  if (!loops.empty() && loops.back().from == element_bytes) {
    run_bytes *= loops.back().size;
    loops.pop_back();
  }

  std::optional<Plan> packing, unpacking;
  if (run_bytes <= 16 && (run_bytes & (run_bytes - 1)) == 0) {
    packing = find_streams(loops, run_bytes);
    std::vector<Loop> reversed = loops;
    for (Loop& loop : reversed) std::swap(loop.from, loop.to);
    unpacking = find_streams(reversed, run_bytes);
  }
  // Rows that fill a vector matter most, and then having few streams.
  const auto merit = [](const Plan& plan) {
    return std::pair{smaller<int64_t>(plan.length * plan.element_bytes, 64), -plan.ways};
  };
  bool unpacks = unpacking && (!packing || merit(*unpacking) > merit(*packing));
  // The CPU unpacks many streams quickly even from rows of 16 bytes, which it does not pack so.
  if (for_cpu && unpacking && packing && unpacking->ways * run_bytes > 16) {
    const int64_t unpacked = merit(*unpacking).first, packed = merit(*packing).first;
    unpacks |= unpacked >= 16 && packed < 64 && 2 * unpacked >= packed;
  }
  Plan plan{};
  if (unpacks || packing) {
    plan = std::move(unpacks ? *unpacking : *packing);
  } else {
    plan.element_bytes = element_bytes;
    plan.length = run_bytes / element_bytes;
    plan.ways = 1;
    plan.loops = std::move(loops);
  }
  if (unpacks) {
    // In the input's order, each of its cache lines is read once.
    std::sort(plan.loops.begin(), plan.loops.end(),
              [](const Loop& a, const Loop& b) { return a.to > b.to; });
  }
  if (plan.loops.empty()) plan.loops.push_back({1, 0, 0});
  plan.packs = !unpacks;
  plan.streams = static_cast<char*>(const_cast<void*>(input));
  plan.packed = static_cast<char*>(output);
  if (unpacks) std::swap(plan.streams, plan.packed);
  plan.output = output;
  plan.output_bytes = output_bytes;
  return plan;
}

}  // namespace torch_ops::rearrange
