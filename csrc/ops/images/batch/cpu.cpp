#include "core/pages.h"
#include "core/rows.h"
#include "core/scratch.h"
#include "core/threads.h"
#include "ops/images/batch/params.h"

#define TORCH_OPS_SIMD_SOURCE "ops/images/batch/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::batch {
namespace {

// Windows leave some rows of a canvas with little to do, so each thread gets several tasks.
int64_t task_count(const Params& params, const std::vector<Placed>& images) {
  constexpr double kElementsPerTask = 1 << 15;
  constexpr int kTasksPerThread = 6;
  double pixels = 1.0 * params.height * params.width;
  if (params.antialias) {
    for (const Placed& each : images)
      pixels += 1.0 * each.image.height * each.image.width / images.size();
  }
  const double worthwhile = pixels * params.count * params.channels / kElementsPerTask;
  const int threads = thread_count();
  const int64_t most =
      smaller<int64_t>(threads > 1 ? kTasksPerThread * threads : 1, params.count * params.height);
  return static_cast<int64_t>(clamped<double>(worthwhile, 1, most));
}

}  // namespace

void run(const CpuContext&, const Params& params, const std::vector<Placed>& images) {
  const int64_t tasks = task_count(params, images);
  pool::with_output_type(params.epilogue.dtype, [&](auto element) {
    const size_t bytes = params.index(params.count, 0, 0, 0) * sizeof element;
    // Tasks that are whole images rarely meet on a page.
    prepare_pages(params.output, bytes, params.count >= tasks ? Fault::kEnds : Fault::kAll);
  });
  with_real_type(images[0].image.dtype == DType::kFloat64, [&](auto real) {
    const auto paint_tasks = TORCH_OPS_FOR_ACTIVE_ISA(paint_tasks<decltype(real)>);
    run_workers(tasks, tasks, [&](TaskQueue& queue) { paint_tasks(params, images, tasks, queue); });
  });
}

}  // namespace torch_ops::batch
