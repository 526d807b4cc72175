#include <optional>

#include "pool/cpu/output.h"
#include "pool/cpu/staging.h"
#include "pool/samplers/rotated.h"
#include "pool/variants.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/rotated_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

void run_rotated(const CpuContext& context, const Params& params,
                 const std::vector<BoxRows>& boxes) {
  with_float_type(params.dtype, [&](auto element) {
    using T = decltype(element);
    using Real = RealFor<T>;
    std::vector<RotatedSampler<Real>> samplers;
    samplers.reserve(params.box_count);
    const Regions<Real> regions(context.check, params, boxes,
                                [&](const BoxRows& rows, int64_t row) {
                                  return samplers.emplace_back().read(params, rows, row);
                                });
    const Schedule<Real> schedule(params, regions);
    prepare_pages(params.output.data, params.output_size() * sizeof(T), Fault::kAll);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_rotated_tasks<T>);
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, samplers.data(), queue); });
  });
}

}  // namespace torch_ops::pool
