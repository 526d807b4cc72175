// Selection on the CPU. Each part of each image is a task, and only candidates near the top are
// read in full.
#pragma once

#include <cmath>

#include "core/contexts.h"
#include "core/sort.h"
#include "core/threads.h"
#include "select/cpu/sample.h"
#include "select/cpu/suppress.h"
#include "select/rank_key.h"
#include "select/selection.h"

namespace torch_ops::select {

template <class Source>
class CpuSelector {
 public:
  CpuSelector(const Source& source, const Selection& selection)
      : source_(source), selection_(selection) {}

  void run() const {
    const int64_t images = selection_.images, tasks = images * selection_.parts;
    std::vector<std::vector<Winner>> winners(tasks);
    // The first parts are the largest as a rule.
    parallel_for_each(tasks, [&](int64_t task) {
      winners[task] = winners_of(task % images, static_cast<int>(task / images));
    });
    parallel_for_each(images, [&](int64_t image) {
      std::vector<Winner> all;
      for (int64_t task = image; task < tasks; task += images) {
        const auto middle = all.insert(all.end(), winners[task].begin(), winners[task].end());
        std::inplace_merge(all.begin(), middle, all.end(),
                           [](const Winner& a, const Winner& b) { return a.score > b.score; });
      }
      const int64_t found = smaller<int64_t>(all.size(), selection_.max_output);
      for (int64_t rank = 0; rank < found; ++rank)
        source_.write(image, rank, all[rank].box, all[rank].score);
      for (int64_t rank = found; rank < selection_.max_output; ++rank)
        source_.write_padding(image, rank);
    });
  }

 private:
  using Shape = typename Source::Shape;
  using Real = typename Shape::Value;

  struct Winner {
    Shape box;
    Real score;
  };

  // A score that, going by a sample, somewhat more than top_n candidates reach.
  Real likely_cut(int64_t image, int part) const {
    constexpr int kSamples = 512;
    const int64_t count = source_.length(part);
    const double expected = 1.0 * selection_.top_n * kSamples / larger<int64_t>(count, 1);
    const double rank = expected + 3 * std::sqrt(expected) + 2;
    if (count < 4 * kSamples || rank >= kSamples) return -INFINITY;
    Real samples[kSamples];
    for (uint32_t i = 0; i < kSamples; ++i) {
      const Real score = source_.score(image, part, scattered_index(i, count));
      samples[i] = is_finite(score) ? score : -INFINITY;
    }
    Real* const cut = samples + static_cast<int>(rank);
    std::nth_element(samples, cut, samples + kSamples, std::greater<>{});
    return *cut;
  }

  std::vector<Keyed> ranked_from(int64_t image, int part, Real cut) const {
    std::vector<Keyed> ranked;
    source_.for_each_score(image, part, cut, [&ranked, cut](int64_t index, Real score) {
      if (score >= cut) ranked.push_back({rank_key(score), index});
    });
    sort_by_key(ranked);
    return ranked;
  }

  // No box depends on a worse one, so few more are decoded than suppression needs. Each try that
  // keeps too few goes on with several times as many. False if `ranked` runs out too soon.
  bool find_winners(int64_t image, int part, const std::vector<Keyed>& ranked,
                    std::vector<Winner>& winners) const {
    constexpr int64_t kLeastWanted = 64;
    const int64_t top_n = selection_.top_n, max_output = smaller(selection_.max_output, top_n);
    std::vector<Shape> boxes;
    std::vector<Real> scores;
    std::vector<int64_t> groups;
    auto item = ranked.begin();
    for (int64_t taken = 0, wanted = larger(2 * max_output, kLeastWanted);;) {
      if (2 * wanted > top_n) wanted = top_n;
      for (; item != ranked.end() && taken < wanted; ++item) {
        const auto candidate = source_.read(image, part, static_cast<int32_t>(item->index));
        if (!selection_.can_rank(source_, candidate)) continue;
        ++taken;
        if (Shape box; source_.decode(image, candidate, box)) {
          boxes.push_back(box);
          scores.push_back(candidate.score);
          groups.push_back(candidate.group);
        }
      }
      winners.clear();
      for (const int32_t at : suppress(boxes, groups, selection_.rule_for<Real>(boxes.size())))
        winners.push_back({boxes[at], scores[at]});
      const int64_t kept = winners.size();
      if (kept == max_output || taken == top_n) return true;
      if (item == ranked.end()) return false;
      wanted = larger(3 * wanted, 2 * taken * max_output / (kept + 1));
    }
  }

  std::vector<Winner> winners_of(int64_t image, int part) const {
    const auto lowest = static_cast<Real>(selection_.lowest_score);
    std::vector<Winner> winners;
    // If too few candidates pass the likely cut, the second round has none.
    for (const Real cut : {larger(likely_cut(image, part), lowest), lowest}) {
      if (find_winners(image, part, ranked_from(image, part, cut), winners) || cut == lowest) break;
    }
    return winners;
  }

  const Source& source_;
  const Selection& selection_;
};

template <class Source>
void select_boxes(const CpuContext&, const Source& source, const Selection& selection) {
  CpuSelector<Source>(source, selection).run();
}

}  // namespace torch_ops::select
