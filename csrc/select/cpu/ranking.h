// Puts boxes in order a band at a time. Where they come in clusters, the best few strike out most
// of the others, which then need no sorting.
#pragma once

#include "core/sort.h"
#include "select/cpu/sample.h"
#include "select/cpu/suppress.h"

namespace torch_ops::select {

class Ranking {
 public:
  // With no keys, the `count` boxes are in order, and are one band.
  Ranking(const Keys& keys, size_t count) : keys_(keys), size_(count) {}

  // Ranks the next boxes that are not struck out, if there is another band.
  template <class IsStruck>
  TORCH_OPS_INLINE bool next_band(IsStruck is_struck) {
    if (keys_.empty() || bands_ == 2) return bands_++ == 0;
    if (bands_++ == 0) return take_best(), true;
    take([&, cut = cut_](size_t i, int64_t key) { return (key > cut) & !is_struck(i); });
    return true;
  }

  size_t size() const { return size_; }
  size_t operator[](size_t rank) const { return band_ ? band_[rank].index : rank; }

 private:
  // About an eighth, going by a sample.
  [[gnu::noinline]] void take_best() {
    constexpr int kSamples = 64;
    int64_t sample[kSamples];
    for (int i = 0; i < kSamples; ++i) sample[i] = keys_[scattered_index(i, keys_.size())];
    std::nth_element(sample, sample + kSamples / 8, sample + kSamples);
    cut_ = sample[kSamples / 8];
    band_.reset(new Keyed[keys_.size()]);
    take([cut = cut_](size_t, int64_t key) { return key <= cut; });
  }

  template <class Takes>
  TORCH_OPS_INLINE void take(Takes takes) {
    const int64_t* const keys = keys_.data();
    Keyed* end = band_.get();
    for (int64_t i = 0, count = keys_.size(); i < count; ++i) {
      *end = {keys[i], i};
      end += takes(i, keys[i]);
    }
    size_ = end - band_.get();
    sort_by_key(band_.get(), size_);
  }

  const Keys& keys_;
  std::unique_ptr<Keyed[]> band_;
  size_t size_;
  int64_t cut_ = 0;
  int bands_ = 0;
};

}  // namespace torch_ops::select
