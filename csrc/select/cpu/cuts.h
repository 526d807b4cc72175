// Cuts one axis of a grid into cells. A higher position never gets a lower cell.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/dtype.h"
#include "select/cpu/sample.h"

namespace torch_ops::select {

// Vectors that every processor has. Laying out is compiled once, for all instruction sets.
inline constexpr int kFour = 4;

template <class T>
struct FourOf {
  typedef T Type __attribute__((vector_size(kFour * sizeof(T))));
};

template <class T>
using Four = typename FourOf<T>::Type;

// Cells are equally long, which makes them quick to find, if a sample fills those evenly.
// Otherwise they end at its quantiles, so that outliers and gaps do not crowd one.
template <class Real>
class Cuts {
 public:
  // Equal cells cost so little that there are `finer` times as many. That and `cells` are powers of
  // two. position(i) is finite for i below `count`.
  template <class Position>
  Cuts(int cells, int finer, size_t count, Position position) : cells_(cells) {
    if (cells == 1) return;
    std::vector<Real> sample(cells * kSamplesPerCell);
    for (size_t i = 0; i < sample.size(); ++i) sample[i] = position(scattered_index(i, count));
    fit(sample);
    if (!cuts_.empty() || !is_finite(scale_ * finer)) return;
    cells_ *= finer;
    scale_ *= finer;
  }

  int cells() const { return cells_; }

  TORCH_OPS_INLINE Four<int32_t> cells_of(const Four<Real>& positions) const {
    if (cuts_.empty()) {
      const Four<Real> zero{}, last = zero + static_cast<Real>(cells_ - 1);
      Four<Real> cells = (positions - origin_) * scale_;
      cells = cells > zero ? cells : zero;
      return __builtin_convertvector(cells < last ? cells : last, Four<int32_t>);
    }
    return Four<int32_t>{search(positions[0]), search(positions[1]), search(positions[2]),
                         search(positions[3])};
  }

  // Those that hold the positions from `low` to `high`.
  TORCH_OPS_INLINE Range<int> cells_from(Real low, Real high) const {
    if (!cuts_.empty()) return {search(low), search(high) + 1};
    const Four<int32_t> ends = cells_of(Four<Real>{low, high});
    return {ends[0], ends[1] + 1};
  }

 private:
  static constexpr size_t kSamplesPerCell = 3;
  static constexpr int kFanBits = 4, kFan = 1 << kFanBits;

  // Whether equal cells from `low` to `high` would do.
  bool fits(const std::vector<Real>& sample, Real low, Real high) {
    constexpr size_t kUnevenness = 4;  // times as many may share a cell as if evenly spread
    origin_ = low;
    scale_ = cells_ / (high - low);
    if (!(scale_ > 0 && is_finite(scale_))) return false;
    std::vector<int32_t> counts(cells_);
    size_t pairs = 0;
    for (const Real position : sample) pairs += counts[cells_of(Four<Real>{position})[0]]++;
    const size_t even = kSamplesPerCell * sample.size() / 2;
    return pairs <= even * kUnevenness;
  }

  [[gnu::noinline]] void fit(std::vector<Real>& sample) {
    Range<Real> span{sample[0], sample[0]};
    for (const Real position : sample) span = hull(span, {position, position});
    if (fits(sample, span.begin, span.end)) return;
    std::sort(sample.begin(), sample.end());
    // The end cells can take the outliers.
    if (fits(sample, sample[kSamplesPerCell - 1], sample[sample.size() - kSamplesPerCell])) return;
    plant_tree(quantiles_of(sample));
  }

  // Where the cells start. A position that fills several gets one, to itself, so that no box has
  // empty cells to pass.
  std::vector<Real> quantiles_of(const std::vector<Real>& sorted) const {
    std::vector<Real> starts{-std::numeric_limits<Real>::infinity()};
    for (int cell = 1; cell < cells_; ++cell) {
      const Real start = sorted[cell * kSamplesPerCell];
      if (start > starts.back()) {
        starts.push_back(start);
      } else if (start == starts.back()) {
        starts.push_back(std::nextafter(start, std::numeric_limits<Real>::infinity()));
      }
    }
    return starts;
  }

  // No position passes NaN, which stands for the cuts that a node lacks or is already past.
  void plant_tree(const std::vector<Real>& starts) {
    top_shift_ = (__builtin_ctz(cells_) - 1) / kFanBits * kFanBits;
    for (int shift = top_shift_; shift >= 0; shift -= kFanBits) {
      for (int i = 0; i < larger(cells_ >> shift, kFan); ++i) {
        const size_t cell = size_t{1} * i << shift;
        const bool is_cut = i % kFan > 0 && cell < starts.size();
        cuts_.push_back(is_cut ? starts[cell] : std::numeric_limits<Real>::quiet_NaN());
      }
    }
  }

  // Counting kFan cuts at a time waits on far fewer loads than bisecting would.
  TORCH_OPS_INLINE int search(Real position) const {
    const Real* level = cuts_.data();
    int node = 0;
    for (int shift = top_shift_;; shift -= kFanBits) {
      decltype(Four<Real>{} > 0) passed{};
      TORCH_OPS_UNROLL
      for (int i = 0; i < kFan; i += kFour) {
        Four<Real> cuts;
        std::memcpy(&cuts, level + node * kFan + i, sizeof cuts);
        passed += cuts <= position;
      }
      passed += __builtin_shufflevector(passed, passed, 2, 3, 0, 1);
      passed += __builtin_shufflevector(passed, passed, 1, 0, 3, 2);
      node = node * kFan - static_cast<int>(passed[0]);
      if (shift == 0) return node;
      level += larger(cells_ >> shift, kFan);
    }
  }

  int cells_, top_shift_ = 0;
  Real origin_ = 0, scale_ = 1;
  // Unless cells are equally long: a tree of where they start, level by level from its root.
  std::vector<Real> cuts_;
};

}  // namespace torch_ops::select
