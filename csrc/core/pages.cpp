#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "binding/threads.h"

namespace torch_ops {
namespace {

constexpr uintptr_t kHugePage = 2 << 20;

// Asks for huge pages, and faults in all of them or only the small pages at the two ends.
void advise_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes,
                  [[maybe_unused]] bool only_ends) {
#ifdef MADV_HUGEPAGE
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
  parallel_for_each(only_ends ? 2 : last - first + 1, [&](int64_t task) {
    // The ends take longest, so they go first.
    const uintptr_t from = (task == 0 ? last : first + task - 1) * kHugePage;
    advise(larger(from, begin), smaller(from + kHugePage, end), kPopulateWrite);
  });
#endif
}

}  // namespace

void prepare_pages(void* data, size_t bytes) { advise_pages(data, bytes, false); }

void write_in_order(void* output, size_t bytes, int64_t parts,
                    const std::function<void(Range<int64_t>)>& write) {
  constexpr size_t kMinThreadBytes = 96 << 10;
  if (bytes < 2 * kMinThreadBytes) return write({0, parts});
  advise_pages(output, bytes, true);
  const int64_t tasks = smaller(smaller<int64_t>(bytes / kMinThreadBytes, thread_count()), parts);
  const auto start = [&](int64_t task) {
    return task * (parts / tasks) + smaller(task, parts % tasks);
  };
  parallel_for_each(tasks, [&](int64_t task) { write({start(task), start(task + 1)}); });
}

}  // namespace torch_ops
