// Stable sorting by an integer key, in linear time.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/portable.h"

namespace torch_ops {

struct Keyed {
  int64_t key, index;
};

namespace sorting {

inline constexpr size_t kFew = 24;

inline void by_insertion(Keyed* items, size_t size) {
  for (size_t next = 1; next < size; ++next) {
    if (items[next - 1].key <= items[next].key) continue;
    const Keyed item = items[next];
    size_t at = next;
    for (; at > 0 && items[at - 1].key > item.key; --at) items[at] = items[at - 1];
    items[at] = item;
  }
}

// Two radix passes over the highest bits in which the keys differ, then the same within each crowd
// that shares those bits. This leaves every item fewer than kFew places from its own.
inline void roughly(Keyed* items, size_t size, Keyed* spare) {
  int64_t lowest = items[0].key, highest = lowest;
  for (size_t i = 1; i < size; ++i) {
    lowest = smaller(lowest, items[i].key);
    highest = larger(highest, items[i].key);
  }
  if (lowest == highest) return;
  const auto distance = [lowest](int64_t key) { return static_cast<uint64_t>(key) - lowest; };
  const int width = 64 - __builtin_clzll(distance(highest));
  const int bits = size < 256 ? 6 : size < 4096 ? 8 : 11, shift = larger(width - 2 * bits, 0);
  const auto top = [&](const Keyed& item) { return distance(item.key) >> shift; };

  const size_t digits = size_t{1} << bits;
  size_t few[2 << 8];
  std::vector<size_t> many(bits > 8 ? 2 * digits : 0);
  size_t *const low = bits > 8 ? many.data() : few, *const high = low + digits;
  std::fill_n(low, 2 * digits, 0);
  for (size_t i = 0; i < size; ++i) {
    const uint64_t both = top(items[i]);
    ++low[both & (digits - 1)];
    ++high[both >> bits];
  }
  for (size_t digit = 0, low_start = 0, high_start = 0; digit < digits; ++digit) {
    low_start += std::exchange(low[digit], low_start);
    high_start += std::exchange(high[digit], high_start);
  }
  for (size_t i = 0; i < size; ++i) spare[low[top(items[i]) & (digits - 1)]++] = items[i];
  for (size_t i = 0; i < size; ++i) items[high[top(spare[i]) >> bits]++] = spare[i];

  for (size_t begin = 0; shift > 0 && begin + kFew < size;) {
    size_t end = begin + 1;
    if (top(items[begin + kFew]) == top(items[begin])) {
      while (end < size && top(items[end]) == top(items[begin])) ++end;
      roughly(items + begin, end - begin, spare);
    }
    begin = end;
  }
}

}  // namespace sorting

[[gnu::noinline]] inline void sort_by_key(Keyed* items, size_t size) {
  if (size > sorting::kFew) {
    Keyed few[256];
    const std::unique_ptr<Keyed[]> many(size > std::size(few) ? new Keyed[size] : nullptr);
    sorting::roughly(items, size, many ? many.get() : few);
  }
  sorting::by_insertion(items, size);
}

inline void sort_by_key(std::vector<Keyed>& items) { sort_by_key(items.data(), items.size()); }

}  // namespace torch_ops
