#include "core/sort.h"
#include "ops/boxes/nms/params.h"
#include "select/cpu/sample.h"
#include "select/cpu/suppress.h"
#include "select/rank_key.h"

namespace torch_ops::nms {
namespace {

using namespace select;

// A key that, going by a sample, about `wanted` scores are at or before.
template <class Real>
RankKey<Real> likely_cut(const Table& scores, int64_t wanted) {
  constexpr int64_t kSampledBefore = 24;  // so the cut is off by about a fifth
  if (2 * wanted > scores.count) return kLastRank<Real>;
  std::vector<RankKey<Real>> samples(kSampledBefore * scores.count / wanted);
  for (size_t i = 0; i < samples.size(); ++i)
    samples[i] = rank_key<Real>(scores, scattered_index(i, scores.count));
  std::nth_element(samples.begin(), samples.begin() + kSampledBefore, samples.end());
  return samples[kSampledBefore];
}

// The start of the order by falling score, roughly `wanted` long.
template <class Real>
std::vector<Keyed> best_scores(const Table scores, int64_t wanted) {
  const RankKey<Real> cut = likely_cut<Real>(scores, wanted);
  std::vector<Keyed> ranked;
  if (cut == kLastRank<Real>) {
    ranked.resize(scores.count);
    for (int64_t i = 0; i < scores.count; ++i) ranked[i] = {rank_key<Real>(scores, i), i};
  } else {
    ranked.reserve(2 * wanted);
    for (int64_t i = 0; i < scores.count; ++i) {
      if (const auto key = rank_key<Real>(scores, i); key <= cut) ranked.push_back({key, i});
    }
  }
  sort_by_key(ranked);
  // Ties at the cut can be any number.
  ranked.resize(smaller<int64_t>(ranked.size(), 2 * wanted));
  return ranked;
}

template <class Shape>
std::vector<int32_t> suppress_ranked(const Params& params, const std::vector<Keyed>& ranked) {
  std::vector<int64_t> groups(params.groups.data ? ranked.size() : 0);
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = params.group_of(ranked[i].index);
  const BoxTable table = params.boxes;
  std::vector<Shape> boxes(ranked.size());
  for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = read_box<Shape>(table, ranked[i].index);
  return suppress(boxes, groups, params.rule<typename Shape::Value>());
}

template <class Real>
Keys keys_of(const Table scores) {
  Keys keys(scores.count);
  int64_t i = 0;
  if (scores.dtype == DType::kFloat32 && scores.row_stride == 1) {
    constexpr int kTogether = 8;  // a fixed count, which the compiler makes vectors of
    const auto* const values = static_cast<const float*>(scores.data);
    for (; i + kTogether <= scores.count; i += kTogether) {
      for (int lane = 0; lane < kTogether; ++lane) keys[i + lane] = rank_key(values[i + lane]);
    }
  }
  for (; i < scores.count; ++i) keys[i] = rank_key<Real>(scores, i);
  return keys;
}

template <class Shape>
std::vector<int32_t> suppress_all(const Params& params) {
  const BoxTable table = params.boxes;
  const Keys keys = fits_float(params.scores.dtype) ? keys_of<float>(params.scores)
                                                    : keys_of<double>(params.scores);
  const auto rule = params.rule<typename Shape::Value>();
  if (std::is_same_v<Shape, Upright<float>> && table.format == Format::kXyxy &&
      table.dtype == DType::kFloat32 && table.row_stride == 4 && table.column_stride == 1) {
    const auto* const first = static_cast<const Shape*>(table.data);
    return suppress_unranked(std::vector<Shape>(first, first + table.count), keys, rule);
  }
  std::vector<Shape> boxes(table.count);
  for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = read_box<Shape>(table, i);
  return suppress_unranked(boxes, keys, rule);
}

}  // namespace

// No box depends on a worse one, so a limit lets most go unranked. Each try that keeps too few
// starts again with several times as many.
void run(const CpuContext&, const Params& params, const MakeResult& make_result) {
  constexpr int64_t kLeastWanted = 256, kLeastUnranked = 500;
  const int64_t count = params.scores.count;
  for (int64_t wanted = larger(2 * params.max_kept, kLeastWanted);;) {
    if (!params.groups.data && count >= kLeastUnranked && 2 * wanted > count) {
      return with_shape(params.boxes.format, params.is_double(), [&](auto shape) {
        const std::vector<int32_t> kept = suppress_all<decltype(shape)>(params);
        std::copy(kept.begin(), kept.end(), make_result(kept.size()));
      });
    }
    const std::vector<Keyed> ranked = fits_float(params.scores.dtype)
                                          ? best_scores<float>(params.scores, wanted)
                                          : best_scores<double>(params.scores, wanted);
    std::vector<int32_t> ranks;
    with_shape(params.boxes.format, params.is_double(),
               [&](auto shape) { ranks = suppress_ranked<decltype(shape)>(params, ranked); });
    const int64_t tried = ranked.size(), kept = ranks.size();
    if (kept == params.max_kept || tried == count) {
      int64_t* result = make_result(kept);
      for (const int32_t rank : ranks) *result++ = ranked[rank].index;
      return;
    }
    wanted = smaller(larger(4 * wanted, 2 * tried * params.max_kept / kept), count);
  }
}

}  // namespace torch_ops::nms
