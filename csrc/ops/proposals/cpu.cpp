// Each level of each image is a task. Only candidates near the top are read in full.
#include "ops/nms/cpu.h"

#include "binding/threads.h"
#include "core/ranking.h"
#include "core/sort.h"
#include "ops/proposals/geometry.h"

namespace torch_ops::proposals {
namespace {

template <class Real>
struct Proposal {
  Box<Real> box;
  Real score;
};

// A score that, going by a sample, somewhat more than `wanted` candidates reach.
template <class Real>
Real likely_cut(const Level& level, int64_t image, int64_t wanted) {
  constexpr int kSamples = 512;
  const int64_t count = level.anchors.rows;
  const double expected = 1.0 * wanted * kSamples / larger<int64_t>(count, 1);
  const double rank = expected + 3 * std::sqrt(expected) + 2;
  if (count < 4 * kSamples || rank >= kSamples) return -INFINITY;
  Real samples[kSamples];
  for (uint32_t i = 0; i < kSamples; ++i) {
    const Real score =
        read_candidate<Real>(level, image,
                             static_cast<int32_t>(uint64_t{i * 0x9e3779b9} * count >> 32))
            .score;
    samples[i] = is_finite(score) ? score : -INFINITY;
  }
  Real* const cut = samples + static_cast<int>(rank);
  std::nth_element(samples, cut, samples + kSamples, std::greater<>{});
  return *cut;
}

template <class Real>
std::vector<Keyed> ranked_from(const Level& level, int64_t image, Real cut) {
  std::vector<Keyed> ranked;
  const Head head = level.scores;
  with_float_type(head.dtype, [&](auto element) {
    const auto* const scores =
        static_cast<const decltype(element)*>(head.data) + image * head.image_stride;
    int64_t index = 0;
    for (int64_t y = 0; y < level.height; ++y) {
      for (int64_t x = 0; x < level.width; ++x) {
        const auto* cell = scores + y * head.row_stride + x * head.column_stride;
        for (int32_t left = level.shapes; left > 0; --left, ++index, cell += head.channel_stride) {
          if (const auto score = static_cast<Real>(to_real(*cell)); score >= cut)
            ranked.push_back({rank_key(score), index});
        }
      }
    }
  });
  sort_by_key(ranked);
  return ranked;
}

template <class Real>
std::vector<Proposal<Real>> propose(const Params& params, const Level& level, int64_t image) {
  const auto lowest = static_cast<Real>(params.score_threshold);
  std::vector<Box<Real>> boxes;
  std::vector<Real> scores;
  // If too few candidates pass the likely cut, the second round has none.
  for (const Real cut :
       {larger(likely_cut<Real>(level, image, params.pre_nms_top_n), lowest), lowest}) {
    boxes.clear();
    scores.clear();
    int64_t taken = 0;
    for (const Keyed& item : ranked_from(level, image, cut)) {
      const auto raw = read_candidate<Real>(level, image, static_cast<int32_t>(item.index));
      if (!raw.can_rank(params)) continue;
      if (Box<Real> box; decode(params, image, raw, box)) {
        boxes.push_back(box);
        scores.push_back(raw.score);
      }
      if (++taken == params.pre_nms_top_n) break;
    }
    if (taken == params.pre_nms_top_n || cut == lowest) break;
  }

  std::vector<Proposal<Real>> kept;
  for (const int32_t position : nms::suppress(boxes, nms_rule<Real>(params, boxes.size())))
    kept.push_back({boxes[position], scores[position]});
  return kept;
}

template <class Real>
void generate(const Params& params) {
  const int64_t images = params.image_sizes.rows, levels = params.level_count;
  std::vector<std::vector<Proposal<Real>>> kept(images * levels);
  // Fine levels come first as a rule, and take longest.
  parallel_for_each(images * levels, [&](int64_t task) {
    kept[task] = propose<Real>(params, params.levels[task / images], task % images);
  });
  parallel_for_each(images, [&](int64_t image) {
    std::vector<Proposal<Real>> all;
    for (int64_t task = image; task < images * levels; task += images) {
      const auto middle = all.insert(all.end(), kept[task].begin(), kept[task].end());
      std::inplace_merge(all.begin(), middle, all.end(),
                         [](const auto& a, const auto& b) { return a.score > b.score; });
    }
    for (int64_t rank = 0, row = image * params.post_nms_top_n; rank < params.post_nms_top_n;
         ++rank, ++row) {
      rank < static_cast<int64_t>(all.size())
          ? write_row(params, row, image, all[rank].box, all[rank].score)
          : write_padding<Real>(params, row);
    }
  });
}

}  // namespace

void run(const CpuContext&, const Params& params) {
  with_real_type(params.is_double, [&](auto real) { generate<decltype(real)>(params); });
}

}  // namespace torch_ops::proposals
