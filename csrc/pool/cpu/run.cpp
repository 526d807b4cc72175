#include "core/pages.h"
#include "core/prefetch.h"
#include "pool/cpu/workspace.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/worker_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  with_kernel_types(params, [&](auto pixel, auto reduction) {
    using T = decltype(pixel);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_tasks<T, decltype(reduction)::value>);
    const Regions<RealFor<T>> regions(context.check, params, boxes);
    const Schedule<RealFor<T>> schedule(params, regions);
    size_t element_bytes = 0;
    with_output_type(params.epilogue.dtype, [&](auto element) { element_bytes = sizeof element; });
    prepare_pages(params.output.data, params.output_size() * element_bytes, Fault::kAll);

    // Together, the workers stage no more than one image's map.
    const FeatureMap& map = params.levels[0];
    const double map_bytes = 1.0 * params.channels * map.height * map.width * sizeof(T);
    const auto staging_bytes = static_cast<int64_t>(
        clamped<double>(map_bytes / schedule.workers(), kMinStagingBytes, kMaxStagingBytes));
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, staging_bytes, queue); });
  });
}

}  // namespace torch_ops::pool
