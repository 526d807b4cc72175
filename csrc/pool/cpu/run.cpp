// One call of region pooling on the CPU.
#include "pool/cpu/output.h"
#include "pool/cpu/staging.h"

#define TORCH_OPS_SIMD_SOURCE "pool/cpu/worker_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::pool {

void run(const CpuContext& context, const Params& given, const std::vector<BoxRows>& boxes) {
  Params params = given;
  // Kept between calls if small, like the staged rows.
  static thread_local Scratch windows;
  const bool has_windows = add_windows(params, boxes, windows);
  with_real_type(params.dtype == DType::kFloat64, [&](auto real) {
    using Real = decltype(real);
    const Regions<Real> regions(context.check, params, boxes,
                                [&](const BoxRows& rows, int64_t row) {
                                  Region<Real> region = read_region<Real>(params, rows, row);
                                  if (has_windows && WindowSampler<Real>::covers(params, region))
                                    region.level = kWindowLevel;
                                  return region;
                                });
    const Schedule<Real> schedule(params, regions, !has_windows && can_go_across(params));
    prepare_pages(params.output.data, params.output_size() * bytes_of(params.epilogue.dtype),
                  Fault::kAll);
    const auto run_tasks = TORCH_OPS_FOR_ACTIVE_ISA(run_tasks<Real>);
    run_workers(schedule.task_count(), schedule.workers(),
                [&](TaskQueue& queue) { run_tasks(params, schedule, queue); });
  });
  if (windows.bytes() > kMaxStagingBytes) windows = {};
}

}  // namespace torch_ops::pool
