// Sharing out the rows of a stack of images.
#pragma once

#include "core/portable.h"

namespace torch_ops {

// One of `parts` consecutive ranges that cover 0..count-1 evenly.
inline Range<int64_t> share_of(int64_t count, int64_t parts, int64_t part) {
  const auto start = [&](int64_t at) { return at * (count / parts) + smaller(at, count % parts); };
  return {start(part), start(part + 1)};
}

// `rows` count through all the images. Calls visit(image, its own rows among them).
template <class Visit>
TORCH_OPS_INLINE void for_each_image(Range<int64_t> rows, int height, Visit visit) {
  for (int64_t image = rows.begin / height; image * height < rows.end; ++image) {
    const auto within = [&](int64_t row) {
      return static_cast<int>(clamped<int64_t>(row - image * height, 0, height));
    };
    visit(image, Range<int>{within(rows.begin), within(rows.end)});
  }
}

}  // namespace torch_ops
