#include "core/pages.h"
#include "core/prefetch.h"
#include "ops/region_pool/cpu_workspace.h"

#define TORCH_OPS_SIMD_SOURCE "ops/region_pool/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::region_pool {

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  with_kernel_types(params, [&](auto pixel, auto reduction) {
    using T = decltype(pixel);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_tasks<T, decltype(reduction)::value>);
    const Schedule<RealFor<T>> schedule(context.check, params, boxes);
    size_t element_bytes = 0;
    with_output_type(params.output_type, [&](auto element) { element_bytes = sizeof element; });
    prepare_pages(params.output, params.output_size() * element_bytes);

    // Together, the workers stage no more than one image's map.
    const FeatureMap& map = params.levels[0];
    const double map_bytes = 1.0 * params.channels * map.height * map.width * sizeof(T);
    const auto staging_bytes = static_cast<int64_t>(
        clamped<double>(map_bytes / schedule.workers(), kMinStagingBytes, kMaxStagingBytes));
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, staging_bytes, queue); });
  });
}

}  // namespace torch_ops::region_pool
