// Stable sorting by an integer key, in linear time.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/portable.h"

namespace torch_ops {

struct Keyed {
  int64_t key, index;
};

inline void sort_by_key(std::vector<Keyed>& items) {
  const size_t size = items.size();
  if (size <= 24) {
    for (size_t next = 1; next < size; ++next) {
      const Keyed item = items[next];
      size_t at = next;
      for (; at > 0 && items[at - 1].key > item.key; --at) items[at] = items[at - 1];
      items[at] = item;
    }
    return;
  }

  // Only the bits in which keys differ take a pass.
  int64_t lowest = items[0].key;
  for (const Keyed& item : items) lowest = smaller(lowest, item.key);
  const auto distance = [lowest](const Keyed& item) {
    return static_cast<uint64_t>(item.key) - lowest;
  };
  uint64_t varying = 0;
  for (const Keyed& item : items) varying |= distance(item);

  const int bits = size < 256 ? 6 : size < 4096 ? 8 : 11;
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  std::vector<Keyed> sorted(size);
  std::array<size_t, 1 << 11> starts;
  while (varying) {
    const int shift = __builtin_ctzll(varying);
    varying &= ~(mask << shift);
    std::fill_n(starts.begin(), mask + 1, 0);
    for (const Keyed& item : items) ++starts[distance(item) >> shift & mask];
    for (size_t digit = 0, start = 0; digit <= mask; ++digit)
      start += std::exchange(starts[digit], start);
    for (const Keyed& item : items) sorted[starts[distance(item) >> shift & mask]++] = item;
    items.swap(sorted);
  }
}

}  // namespace torch_ops
