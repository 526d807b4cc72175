#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/threads.h"

namespace torch_ops {

void prepare_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes,
                   [[maybe_unused]] Fault fault) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  constexpr int kPopulateWrite = 23;  // Linux 5.14; older kernels refuse it and fault on demand
  if (bytes < 2 * kHugePage) return;

  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = round_up(address, page), end = (address + bytes) / page * page;
  const auto advise = [](uintptr_t from, uintptr_t to, int advice) {
    madvise(reinterpret_cast<void*>(from), to - from, advice);
  };
  const auto is_resident = [](uintptr_t at) {
    unsigned char state = 0;
    return mincore(reinterpret_cast<void*>(at), page, &state) == 0 && (state & 1);
  };
  // Memory that the allocator reuses needs nothing.
  if (is_resident(end - page) && is_resident((begin + end) / 2 / page * page)) return;

  advise(begin, end, MADV_HUGEPAGE);
  const uintptr_t first = begin / kHugePage, last = (end - 1) / kHugePage;
  parallel_for_each(fault == Fault::kEnds ? 2 : last - first + 1, [&](int64_t task) {
    // The ends take longest, so they go first.
    const uintptr_t from = (task == 0 ? last : first + task - 1) * kHugePage;
    advise(larger(from, begin), smaller(from + kHugePage, end), kPopulateWrite);
  });
#endif
}

}  // namespace torch_ops
