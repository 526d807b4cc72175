#include <vector>

#include "core/rows.h"
#include "core/scratch.h"
#include "core/threads.h"
#include "ops/images/keypoints/search.h"

#define TORCH_OPS_SIMD_SOURCE "ops/images/keypoints/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::keypoints {

void run(const CpuContext&, const Params& params) {
  constexpr int64_t kNodesPerTask = 1 << 14;
  const int64_t maps = params.boxes.count * params.keypoints;
  const int64_t nodes = int64_t{params.maps.height} * params.maps.width;
  // The maps of a box share its tables, so boxes are split only if there are few.
  const int64_t tasks =
      smaller(ceil_div(maps, ceil_div(kNodesPerTask, larger<int64_t>(nodes, 256))),
              larger<int64_t>(params.boxes.count, 2 * thread_count()));
  with_real_type(params.maps.dtype == DType::kFloat64, [&](auto real) {
    const auto search_tasks = TORCH_OPS_FOR_ACTIVE_ISA(search_tasks<decltype(real)>);
    run_workers(tasks, tasks, [&](TaskQueue& queue) { search_tasks(params, tasks, queue); });
  });
}

}  // namespace torch_ops::keypoints
