// One call of region pooling on the CPU. It takes most of a build's time, so two files share its
// types.
#pragma once

#include "core/pages.h"
#include "core/prefetch.h"
#include "pool/cpu/workspace.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/worker_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

template <class T>
void run_on(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  with_reduction<T>(params.sampling.method, [&](auto reduction) {
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_tasks<T, decltype(reduction)::value>);
    const Regions<RealFor<T>> regions(context.check, params, boxes);
    const Schedule<RealFor<T>> schedule(params, regions);
    size_t element_bytes = 0;
    with_output_type(params.epilogue.dtype, [&](auto element) { element_bytes = sizeof element; });
    prepare_pages(params.output.data, params.output_size() * element_bytes, Fault::kAll);
    const int64_t staging_bytes = staging_bytes_for<T>(params, schedule.workers());
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, staging_bytes, queue); });
  });
}

void run_on_narrow_type(const CpuContext& context, const Params& params,
                        const std::vector<BoxRows>& boxes);

}  // namespace torch_ops::pool
