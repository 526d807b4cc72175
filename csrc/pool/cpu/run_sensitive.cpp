#include "core/pages.h"
#include "pool/cpu/schedule.h"
#include "pool/cpu/tap_tables.h"
#include "pool/samplers/sensitive.h"
#include "pool/variants.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/sensitive_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

void run_sensitive(const CpuContext& context, const Params& params,
                   const std::vector<BoxRows>& boxes) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    const Regions<RealFor<T>> regions(context.check, params, boxes);
    const Schedule<RealFor<T>> schedule(params, regions);
    prepare_pages(params.output.data, params.output_size() * sizeof(T), Fault::kAll);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_sensitive_tasks<T>);
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, queue); });
  });
}

}  // namespace torch_ops::pool
