// The scheduler. It is compiled without sanitizers and tells them what it does: its own state is
// shared by all fibers, and only the kernels' barriers may count as synchronisation.
#include "cuda_on_cpu.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

// Null unless that sanitizer's runtime is loaded.
extern "C" {
#define WEAK __attribute__((weak, visibility("default")))
WEAK void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom, size_t* size);
WEAK void* __tsan_get_current_fiber();
WEAK void* __tsan_create_fiber(unsigned flags);
WEAK void __tsan_switch_to_fiber(void* fiber, unsigned flags);
WEAK void __tsan_acquire(void* token);
WEAK void __tsan_release(void* token);

// swapcontext makes two system calls, which would take most of the suite's time.
void cuda_on_cpu_switch_stack(void** save, void* resume);
}

asm(R"(
  .pushsection .text
cuda_on_cpu_switch_stack:
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
  .popsection
)");

namespace cuda_on_cpu {
namespace {

constexpr int kWarp = 32, kMaxThreads = 1024;
constexpr size_t kStackBytes = 128 << 10, kGuardBytes = 4096;
constexpr size_t kMaxSharedBytes = 46 << 10;  // of 48 KiB; static arrays take the rest

enum class State { kReady, kAtBarrier, kInExchange, kFinished };

struct Fiber {
  void* stack_pointer;
  const void* stack;
  size_t stack_size;
  void* tsan_fiber;
  State state;
  int barrier_line;
  uint64_t given;
};

Fiber host, fibers[kMaxThreads], *current;
uint64_t exchanged[kMaxThreads];
const std::function<void()>* body;
unsigned block, block_count, thread_count;
char* shared_memory;
bool votes, outcome;  // of the coming barrier, and of the last
bool reversed;
thread_local cudaError_t last_error = cudaSuccess;

// Addresses that stand for happens-before edges. A thread can reach the next barrier before others
// have left this one, so barriers take turns between two.
char block_start, block_end, barriers[2];
int barrier_count;

void acquire(char& token) {
  if (__tsan_acquire) __tsan_acquire(&token);
}

void release(char& token) {
  if (__tsan_release) __tsan_release(&token);
}

[[noreturn]] void fail(const char* reason) {
  std::fprintf(stderr, "cuda_on_cpu: %s\n", reason);
  std::abort();
}

void finish_switch(void* fake_stack, bool from_host) {
  if (!__sanitizer_finish_switch_fiber) return;
  __sanitizer_finish_switch_fiber(fake_stack, from_host ? &host.stack : nullptr,
                                  from_host ? &host.stack_size : nullptr);
}

void switch_between(Fiber& from, Fiber& to) {
  constexpr unsigned kNoSync = 1;
  void* fake_stack = nullptr;
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.tsan_fiber, kNoSync);
  if (__sanitizer_start_switch_fiber)
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_size);
  cuda_on_cpu_switch_stack(&from.stack_pointer, to.stack_pointer);
  finish_switch(fake_stack, &from != &host);
}

void wait(State state) {
  current->state = state;
  switch_between(*current, host);
}

void fiber_main() {
  finish_switch(nullptr, true);
  for (;;) {
    acquire(block_start);
    (*body)();
    release(block_end);
    wait(State::kFinished);
  }
}

void create(Fiber& fiber) {
  auto* memory = static_cast<char*>(mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (memory == MAP_FAILED) fail("cannot allocate a stack");
  mprotect(memory, kGuardBytes, PROT_NONE);
  fiber.stack = memory + kGuardBytes;
  fiber.stack_size = kStackBytes;
  // Six saved registers, the address to return to, and a slot that aligns the stack as a call does.
  // Staggering the tops keeps the fibers out of each other's cache sets.
  auto* frame =
      reinterpret_cast<void**>(memory + kGuardBytes + kStackBytes - (&fiber - fibers) % 64 * 64) -
      8;
  frame[6] = reinterpret_cast<void*>(fiber_main);
  fiber.stack_pointer = frame;
  if (__tsan_create_fiber) fiber.tsan_fiber = __tsan_create_fiber(0);
}

template <class Index>
Index in_order(Index turn, Index count) {
  return reversed ? count - 1 - turn : turn;
}

// Until each lane has finished or reached a barrier.
void run_warp(int first, int lanes) {
  for (;;) {
    int exchanging = 0;
    for (int turn = 0; turn < lanes; ++turn) {
      current = &fibers[first + in_order(turn, lanes)];
      if (current->state == State::kReady) switch_between(host, *current);
      exchanging += current->state == State::kInExchange;
    }
    if (exchanging == 0) return;
    if (exchanging != kWarp) fail("a lane named in a warp mask never arrived");
    for (int thread = first; thread < first + lanes; ++thread) {
      exchanged[thread] = fibers[thread].given;
      fibers[thread].state = State::kReady;
    }
  }
}

void run_block(int threads) {
  const int warps = (threads + kWarp - 1) / kWarp;
  release(block_start);
  do {
    for (int thread = 0; thread < threads; ++thread) fibers[thread].state = State::kReady;
    for (int turn = 0; turn < warps; ++turn) {
      const int first = in_order(turn, warps) * kWarp;
      run_warp(first, std::min(kWarp, threads - first));
    }
    for (int thread = 1; thread < threads; ++thread) {
      if (fibers[thread].state != fibers[0].state ||
          (fibers[0].state == State::kAtBarrier &&
           fibers[thread].barrier_line != fibers[0].barrier_line)) {
        fail("the threads of a block did not all reach the same barrier");
      }
    }
    ++barrier_count;
    outcome = std::exchange(votes, false);
  } while (fibers[0].state == State::kAtBarrier);
  acquire(block_end);
}

}  // namespace

void set_reversed(bool value) { reversed = value; }

void launch(unsigned blocks, int threads, size_t shared_bytes,
            const std::function<void()>& kernel) {
  if (blocks < 1 || blocks > 0x7fffffff || threads < 1 || threads > kMaxThreads ||
      shared_bytes > kMaxSharedBytes) {
    last_error = cudaErrorInvalidConfiguration;
    return;
  }
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  if (__tsan_get_current_fiber) host.tsan_fiber = __tsan_get_current_fiber();
  for (int thread = 0; thread < threads; ++thread) {
    if (!fibers[thread].stack) create(fibers[thread]);
  }
  body = &kernel;
  block_count = blocks;
  thread_count = threads;
  std::vector<char> shared(shared_bytes);
  shared_memory = shared.data();
  for (unsigned turn = 0; turn < blocks; ++turn) {
    block = in_order(turn, blocks);
    std::fill(shared.begin(), shared.end(), 0x7f);  // nothing may count on what it holds
    run_block(threads);
  }
}

uint3 thread_index() { return {static_cast<unsigned>(current - fibers), 0, 0}; }

uint3 block_index() { return {block, 0, 0}; }

uint3 block_size() { return {thread_count, 1, 1}; }

uint3 grid_size() { return {block_count, 1, 1}; }

char* dynamic_shared() { return shared_memory; }

bool barrier(int line, bool vote) {
  votes |= vote;
  char& token = barriers[barrier_count % 2];
  current->barrier_line = line;
  release(token);
  wait(State::kAtBarrier);
  acquire(token);
  return outcome;
}

const uint64_t* exchange_in_warp(unsigned mask, uint64_t value) {
  if (mask != ~0u) fail("only whole warps can exchange values here");
  current->given = value;
  wait(State::kInExchange);
  return exchanged + (current - fibers) / kWarp * kWarp;
}

}  // namespace cuda_on_cpu

// Hidden, so that a real CUDA runtime in the same process is not called instead.
asm(".hidden cudaGetLastError, cudaGetErrorString, cudaMemcpyAsync, cudaMemsetAsync");
asm(".hidden cudaStreamSynchronize");

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  std::memcpy(target, source, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t) {
  std::memset(target, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaGetLastError() { return std::exchange(cuda_on_cpu::last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }
