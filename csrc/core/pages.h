// First touches of a large output cost more than most kernels' arithmetic.
#pragma once

#include <cstddef>

#include "core/portable.h"

namespace torch_ops {

// An output this large will not stay in cache, so it is written around it.
inline constexpr size_t kStreamingBytes = 32 << 20;

// Which pages to fault in at once: all, or only the small ones at the two ends.
enum class Fault { kAll, kEnds };

// Asks for huge pages behind a large fresh buffer and faults them in, each on one thread: threads
// that first touch a huge page together each clear a copy of it. Does nothing for small buffers.
void prepare_pages(void* data, size_t bytes, Fault fault);

}  // namespace torch_ops
