// All threads find the anchors' peaks. Then each image is ranked and suppressed on its own.

#include "core/threads.h"
#include "ops/postprocess/cpu_ranking.h"
#include "select/cpu/suppress.h"

#define TORCH_OPS_SIMD_SOURCE "ops/postprocess/cpu_simd.h"
#include "simd/each_isa.h"

namespace torch_ops::postprocess {
namespace {

constexpr int64_t kScoresPerTask = 64 << 10;

// Of those among `anchors`, all of one level, that may have a pair above the threshold.
template <class Real>
std::vector<Peak> peaks_of(const Params& params, int64_t image, Range<int32_t> anchors) {
  const Level& level = params.levels[params.level_of(anchors.begin)];
  const auto threshold = static_cast<Real>(params.score_threshold);
  std::vector<Peak> peaks;
  with_float_type(level.scores.dtype, [&](auto element) {
    const auto find_peaks = TORCH_OPS_FOR_ACTIVE_ISA(find_peaks<decltype(element)>);
    find_peaks(level, image, anchors, params.classes, lowest_raw_for(params, threshold), peaks);
  });
  size_t kept = 0;
  for (const Peak& peak : peaks) {
    const Anchor<Real> anchor(params, image, peak.anchor);
    const Real score = anchor.score(static_cast<Real>(peak.score), anchor.centerness());
    peaks[kept] = {{score, peak.anchor}, peak.live_runs};
    kept += score > threshold;
  }
  peaks.resize(kept);
  return peaks;
}

// The size of the next band, from how many of the last one's worse half were kept.
int64_t next_band(int64_t last, int64_t kept_of_worse_half, int64_t missing) {
  const double likely = 1.0 * last * missing / (kept_of_worse_half + 1);
  return static_cast<int64_t>(clamped<double>(likely, 2 * last, 16 * last));
}

template <class Real>
void detect(const Params& params, int64_t image, std::vector<Peak> peaks) {
  constexpr int64_t kSmallestBand = 64;
  const select::Rule<Real> rule{static_cast<Real>(params.iou_threshold), 0, params.max_output};
  Ranking<Real> ranking(params, image, std::move(peaks));
  std::vector<Detection<Real>> found;
  std::vector<Upright<Real>> boxes;
  std::vector<int64_t> groups;
  int64_t band = larger(2 * smaller(params.max_output, params.top_n), kSmallestBand);
  for (int64_t kept = 0; kept < params.max_output && !ranking.is_finished();) {
    // Those kept so far lead the next round, and so survive it.
    ranking.advance(band, [&](const Detection<Real>& each) { found.push_back(each); });
    boxes.resize(found.size());
    groups.resize(params.class_agnostic ? 0 : found.size());
    for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = found[i].box;
    for (size_t i = 0; i < groups.size(); ++i) groups[i] = found[i].label;
    const std::vector<int32_t> positions = select::suppress(boxes, groups, rule);
    const int64_t middle = (kept + found.size()) / 2;
    kept = 0;
    for (const int32_t position : positions) found[kept++] = found[position];
    found.resize(kept);
    const auto worse_half = std::lower_bound(positions.begin(), positions.end(), middle);
    band = next_band(band, positions.end() - worse_half, params.max_output - kept);
  }
  for (int64_t rank = 0; rank < params.max_output; ++rank) {
    const bool is_found = rank < static_cast<int64_t>(found.size());
    (is_found ? found[rank] : Detection<Real>{}).write(params, image * params.max_output + rank);
  }
}

template <class Real>
void select_detections(const Params& params) {
  std::vector<Range<int32_t>> parts;
  const auto step = static_cast<int32_t>(
      round_up<int64_t>(kScoresPerTask / larger(params.classes, 1) + 1, baseline::kBlock));
  for (int level = 0; level < params.level_count && params.classes > 0; ++level) {
    for_each_part(params.levels[level].span, step,
                  [&](Range<int32_t> part) { parts.push_back(part); });
  }
  const int64_t per_image = parts.size();
  const int64_t workers = params.images * params.anchors * params.classes / kScoresPerTask;
  std::vector<std::vector<Peak>> peaks(params.images * per_image);
  run_workers(peaks.size(), workers, [&](TaskQueue& queue) {
    for (int64_t task; queue.take(task);)
      peaks[task] = peaks_of<Real>(params, task / per_image, parts[task % per_image]);
  });
  parallel_for_each(params.images, [&](int64_t image) {
    const Range<int64_t> tasks{image * per_image, (image + 1) * per_image};
    size_t count = 0;
    for (int64_t task = tasks.begin; task < tasks.end; ++task) count += peaks[task].size();
    std::vector<Peak> all;
    all.reserve(count);
    for (int64_t task = tasks.begin; task < tasks.end; ++task)
      all.insert(all.end(), peaks[task].begin(), peaks[task].end());
    detect<Real>(params, image, std::move(all));
  });
}

}  // namespace

void run(const CpuContext&, const Params& params) {
  with_real_type(params.is_double, [&](auto real) { select_detections<decltype(real)>(params); });
}

}  // namespace torch_ops::postprocess
