// First touches of a large output cost more than most kernels' arithmetic.
#pragma once

#include <cstddef>
#include <functional>

#include "core/portable.h"

namespace torch_ops {

// An output this large will not stay in cache, so it is written around it.
inline constexpr size_t kStreamingBytes = 32 << 20;

// Asks for huge pages behind a large fresh buffer and faults them in, each on one thread: threads
// that first touch a huge page together each clear a copy of it. Does nothing for small buffers.
void prepare_pages(void* data, size_t bytes);

// Has threads call write(range) until all of the `parts` that make up the output are written, in
// long ranges. Huge pages are faulted in as each is reached, so they are still in cache when
// written.
void write_in_order(void* output, size_t bytes, int64_t parts,
                    const std::function<void(Range<int64_t>)>& write);

}  // namespace torch_ops
