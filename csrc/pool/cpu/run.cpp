// One call of region pooling on the CPU.
#include "pool/cpu/output.h"
#include "pool/cpu/staging.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/worker_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

void run(const CpuContext& context, const Params& params, const std::vector<BoxRows>& boxes) {
  with_real_type(params.dtype == DType::kFloat64, [&](auto real) {
    using Real = decltype(real);
    const Regions<Real> regions(context.check, params, boxes);
    const Schedule<Real> schedule(params, regions, can_go_across(params));
    prepare_pages(params.output.data, params.output_size() * bytes_of(params.epilogue.dtype),
                  Fault::kAll);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_tasks<Real>);
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, queue); });
  });
}

}  // namespace torch_ops::pool
