#include "pool/resample/paint.h"

#include <vector>

#include "core/pages.h"
#include "core/rows.h"
#include "core/scratch.h"
#include "core/threads.h"
#include "pool/resample/axis_filter.h"

#define TORCH_OPS_SIMD_SOURCE "pool/resample/paint_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::resample {
namespace {

// Windows leave some rows of a canvas with little to do, so each thread gets several tasks.
int64_t task_count(const Canvas& canvas, const std::function<Picture(int64_t)>& picture) {
  constexpr double kElementsPerTask = 1 << 15;
  constexpr int kTasksPerThread = 6;
  const int threads = thread_count();
  const int64_t most =
      smaller<int64_t>(threads > 1 ? kTasksPerThread * threads : 1, canvas.count * canvas.height);
  const double tasks_per_pixel = canvas.channels / kElementsPerTask;
  double tasks = tasks_per_pixel * canvas.count * canvas.height * canvas.width;
  for (int64_t index = 0; canvas.antialias && index < canvas.count && tasks < most; ++index) {
    const Image image = picture(index).image;
    tasks += tasks_per_pixel * image.height * image.width;
  }
  return static_cast<int64_t>(clamped<double>(tasks, 1, most));
}

}  // namespace

void paint(const Canvas& canvas, DType source_type,
           const std::function<Picture(int64_t)>& picture) {
  const int64_t tasks = task_count(canvas, picture);
  // Tasks that are whole images rarely meet on a page.
  prepare_pages(canvas.output, canvas.index(canvas.count, 0, 0, 0) * canvas.element_bytes(),
                canvas.count >= tasks ? Fault::kEnds : Fault::kAll);
  with_real_type(source_type == DType::kFloat64, [&](auto real) {
    const auto paint_tasks = TORCH_OPS_FOR_ACTIVE_ISA(paint_tasks<decltype(real)>);
    run_workers(tasks, tasks,
                [&](TaskQueue& queue) { paint_tasks(canvas, picture, tasks, queue); });
  });
}

}  // namespace torch_ops::resample
