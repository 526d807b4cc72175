// Ranks an image's pairs of anchor and class a band at a time, since suppression usually has enough
// long before the last. Only anchors whose peak reaches a band are read for it.
#pragma once

#include <algorithm>
#include <vector>

#include "core/sort.h"
#include "core/threads.h"
#include "ops/postprocess/anchor.h"
#include "ops/postprocess/cpu_peak.h"
#include "select/cpu/sample.h"
#include "select/rank_key.h"

namespace torch_ops::postprocess {

template <class Real>
class Ranking {
 public:
  // `peaks` are in the order of their anchors.
  Ranking(const Params& params, int64_t image, std::vector<Peak> peaks)
      : params_(params),
        image_(image),
        peaks_(std::move(peaks)),
        places_(params.quotas(), params.top_n),
        open_quotas_(params.quotas()) {}

  bool is_finished() const { return open_quotas_ == 0 || !done_.precedes(kLast); }

  // Calls take(detection), best first, for those of about `wanted` more pairs that make the top-k
  // and have a box.
  template <class Take>
  void advance(int64_t wanted, Take take) {
    if (params_.quota == Quota::kPerLevel) {
      const auto is_full = [&](const Peak& peak) { return !has_place(peak.anchor, 0); };
      peaks_.erase(std::remove_if(peaks_.begin(), peaks_.end(), is_full), peaks_.end());
    }
    // A band that ends at the n-th peak has n pairs at least, and at most n for each class.
    Standing end =
        likely_end(peaks_.size(), wanted, kLast, [&](int64_t i) -> Standing { return peaks_[i]; });
    std::vector<Peak> rows;
    std::copy_if(peaks_.begin(), peaks_.end(), std::back_inserter(rows),
                 [&](const Peak& peak) { return !end.precedes(peak); });
    if (!params_.best_class_only) end = likely_end_among(rows, wanted, end);

    std::vector<std::vector<Pair>> parts(ceil_div(rows.size(), kRowsPerTask));
    run_workers(parts.size(), rows.size() / kRowsPerTask, [&](TaskQueue& queue) {
      for (int64_t task; queue.take(task);) {
        const size_t first = task * kRowsPerTask;
        parts[task] = pairs_up_to(end, &rows[first], smaller(kRowsPerTask, rows.size() - first));
      }
    });
    std::vector<Keyed> order;
    order.reserve(2 * rows.size());
    for (const std::vector<Pair>& part : parts) {
      for (const Pair& pair : part)
        order.push_back({select::rank_key(pair.score), reinterpret_cast<intptr_t>(&pair)});
    }
    sort_by_key(order);
    for (const Keyed& item : order) {
      const Pair& pair = *reinterpret_cast<const Pair*>(item.index);
      int64_t& places = places_[quota_of(pair.anchor, pair.label)];
      if (places == 0) continue;
      open_quotas_ -= --places == 0;
      if (pair.has_box) take(pair);
    }
    done_ = end;
  }

 private:
  static constexpr Standing kFirst{INFINITY, -1}, kLast{-INFINITY, INT32_MAX};

  static constexpr size_t kRowsPerTask = 256, kRowsAhead = 6;

  struct Pair : Detection<Real> {
    bool has_box;
  };

  int32_t quota_of(int32_t anchor, int32_t label) const {
    if (params_.quota == Quota::kPerClass) return label;
    return params_.quota == Quota::kPerLevel ? params_.level_of(anchor) : 0;
  }

  bool has_place(int32_t anchor, int32_t label) const {
    return places_[quota_of(anchor, label)] > 0;
  }

  bool is_in_band(const Standing& standing, const Standing& end) const {
    return done_.precedes(standing) && !end.precedes(standing);
  }

  double lowest_raw_in_band(const Standing& end, double centerness = 1) const {
    const double threshold = static_cast<Real>(params_.score_threshold);
    return lowest_raw_for(params_, larger(end.score, threshold), centerness);
  }

  // Where a band of about `wanted` of `count` items ends, going by a sample, if that is before
  // `end`. Any answer gives the same result.
  template <class StandingOf>
  Standing likely_end(int64_t count, int64_t wanted, const Standing& end,
                      StandingOf standing_of) const {
    constexpr size_t kSamplesInBand = 16;
    if (count <= 2 * wanted) return end;
    std::vector<Standing> samples;
    for (uint32_t i = 0, all = static_cast<uint32_t>(count * kSamplesInBand / wanted); i < all;
         ++i) {
      const Standing standing = standing_of(select::scattered_index(i, count));
      if (is_in_band(standing, end)) samples.push_back(standing);
    }
    if (samples.size() <= 2 * kSamplesInBand) return end;
    std::nth_element(samples.begin(), samples.begin() + kSamplesInBand, samples.end(),
                     [](const Standing& a, const Standing& b) { return a.precedes(b); });
    return samples[kSamplesInBand];
  }

  Standing likely_end_among(const std::vector<Peak>& rows, int64_t wanted,
                            const Standing& end) const {
    const double floor = lowest_raw_in_band(end);
    const auto classes = static_cast<uint32_t>(params_.classes);
    return likely_end(rows.size() * classes, wanted, end, [&](uint32_t i) -> Standing {
      const int32_t index = rows[i / classes].anchor, label = i % classes;
      const Anchor<Real> anchor(params_, image_, index);
      const Real raw = anchor.raw(label);
      if (!(raw >= floor) || !has_place(index, label)) return kFirst;
      const Real score = anchor.score(raw, anchor.centerness());
      return anchor.passes(score) ? Standing{score, index} : kFirst;
    });
  }

  // The first live run only, since a loop over them would cost a wrong guess of its length.
  void prefetch(const Peak& row) const {
    const int32_t run = Peak::run_length(params_.classes);
    const int32_t begin = __builtin_ctz(row.live_runs) * run;
    Anchor<Real>(params_, image_, row.anchor)
        .with_raw_values([&](const auto* values, int64_t stride) {
          for (int32_t label = begin; label < smaller(begin + run, params_.classes); ++label)
            __builtin_prefetch(values + label * stride);
        });
  }

  // Writes the anchor's classes that reach `floor` to `labels`, in order, and counts them.
  int32_t classes_from(Real floor, const Anchor<Real>& anchor, uint32_t live_runs,
                       int32_t* labels) const {
    const int32_t classes = params_.classes, run = Peak::run_length(classes);
    int32_t count = 0;
    anchor.with_raw_values([&](const auto* values, int64_t stride) {
      const auto scan = [&](int32_t label, int32_t end) {
        for (; label < end; count += to_real(values[label++ * stride]) >= floor)
          labels[count] = label;
      };
      if (live_runs == ~0u) return scan(0, classes);
      for (uint32_t runs = live_runs; runs != 0; runs &= runs - 1) {
        const int32_t begin = __builtin_ctz(runs) * run;
        scan(begin, smaller(begin + run, classes));
      }
    });
    return count;
  }

  // The sound pairs of these rows that are in the band, by anchor and then by class.
  [[gnu::flatten]] std::vector<Pair> pairs_up_to(const Standing& end, const Peak* rows,
                                                 size_t count) const {
    std::vector<Pair> pairs;
    pairs.reserve(2 * count);
    std::vector<int32_t> labels(params_.classes);
    double floor = lowest_raw_in_band(end);
    for (const Peak* row = rows; row < rows + count; ++row) {
      if (end.precedes(*row)) continue;
      if (row + kRowsAhead < rows + count) prefetch(row[kRowsAhead]);
      const Anchor<Real> anchor(params_, image_, row->anchor);
      const Real centerness = anchor.centerness();
      if (params_.has_centerness) floor = lowest_raw_in_band(end, centerness);
      const auto offer = [&](Real score, int32_t label) {
        if (!is_in_band({score, row->anchor}, end) || !has_place(row->anchor, label)) return;
        const Coded<Real> coded = anchor.coded(label);
        if (!coded.is_sound()) return;
        Pair& pair = pairs.emplace_back(Pair{{{}, score, row->anchor, label}, false});
        pair.has_box = anchor.decode(coded, pair.box);
      };
      Detection<Real> best;
      const int32_t found =
          classes_from(static_cast<Real>(floor), anchor, row->live_runs, labels.data());
      for (int32_t i = 0; i < found; ++i) {
        // Should exp ever step back, the pair must not fall into a band that is done.
        const Real score =
            smaller(anchor.score(anchor.raw(labels[i]), centerness), static_cast<Real>(row->score));
        if (!anchor.passes(score)) continue;
        if (!params_.best_class_only) {
          offer(score, labels[i]);
        } else if (score > best.score) {
          best = {{}, score, row->anchor, labels[i]};
        }
      }
      if (best.label >= 0) offer(best.score, best.label);
    }
    return pairs;
  }

  const Params& params_;
  const int64_t image_;
  std::vector<Peak> peaks_;
  std::vector<int64_t> places_;  // left in each quota
  int32_t open_quotas_;
  Standing done_ = kFirst;  // where the last band ended
};

}  // namespace torch_ops::postprocess
