// Each CUDA thread is a fiber that runs until it meets a barrier or a shuffle. ThreadSanitizer sees fibers as threads
// that only barriers and launches order, so it finds a race whether or not this schedule lets it do harm.
//
// This file is compiled without the sanitizers, which would take the switches for errors.
#include "scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace emulation {
namespace {

constexpr unsigned kWarp = 32, kMaxThreads = 1024, kWithoutOrdering = 1;
constexpr size_t kStackBytes = 128 << 10, kMaxSharedBytes = 48 << 10;
constexpr int kDone = -1, kShuffling = -2;  // what a fiber waits for, if not the barrier on a line

struct Context {
  void* registers[5];
  void* sanitizer_fiber;
};

struct Fiber : Context {
  bool started;
  int waits_for;
  unsigned index, offered;
};

// Blocks that use different teams are unordered for the race detector.
struct Team {
  Fiber fibers[kMaxThreads];
  char barriers[2];  // in turns, or a late thread would learn of what an early one did after the barrier
} teams[2];

struct {
  void (*body)(void*);
  void* argument;
  unsigned block, barriers_passed;
  Team* team;
  Fiber* fiber;
  void* shared;
  unsigned lanes[kWarp + 1];
  Context scheduler;
  char began, ended;
} now;

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "CUDA emulation: %s\n", message);
  std::abort();
}

void acquire(void* address) {
  if (__tsan_acquire) __tsan_acquire(address);
}

void release(void* address) {
  if (__tsan_release) __tsan_release(address);
}

void announce(const Context& next) {
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.sanitizer_fiber, kWithoutOrdering);
}

// The builtins make no system call, unlike swapcontext, and no sanitizer intercepts them.
[[gnu::noinline]] void jump(Context& next) {
  announce(next);
  __builtin_longjmp(next.registers, 1);
}

[[gnu::noinline]] void wait_for(int event) {
  now.fiber->waits_for = event;
  if (!__builtin_setjmp(now.fiber->registers)) jump(now.scheduler);
}

void fiber_main() {
  for (;;) {
    acquire(&now.began);
    now.body(now.argument);
    release(&now.ended);
    wait_for(kDone);
  }
}

[[gnu::noinline]] void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack.ss_size = kStackBytes;
  if (context.uc_stack.ss_sp == MAP_FAILED) fail("no memory for a stack");
  makecontext(&context, fiber_main, 0);
  fiber.started = true;
  if (__tsan_create_fiber) fiber.sanitizer_fiber = __tsan_create_fiber(0);
  announce(fiber);
  setcontext(&context);
}

[[gnu::noinline]] void resume(Fiber& fiber) {
  now.fiber = &fiber;
  if (!__builtin_setjmp(now.scheduler.registers)) fiber.started ? jump(fiber) : start(fiber);
}

// Runs a warp to its next barrier or its end, and says which.
int run_warp(unsigned first, bool backwards) {
  Fiber* const warp = now.team->fibers + first;
  for (;;) {
    for (unsigned i = 0; i < kWarp; ++i) {
      const unsigned lane = backwards ? kWarp - 1 - i : i;
      warp[lane].index = first + lane;
      resume(warp[lane]);
    }
    now.lanes[kWarp] = ~0u;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      if (warp[lane].waits_for != warp[0].waits_for) fail("a warp's lanes part ways at a barrier or shuffle");
      now.lanes[lane] = warp[lane].offered;
      now.lanes[kWarp] = std::min(now.lanes[kWarp], warp[lane].offered);
    }
    if (warp[0].waits_for != kShuffling) return warp[0].waits_for;
  }
}

void run_block(unsigned threads, bool backwards) {
  for (now.barriers_passed = 0;; ++now.barriers_passed) {
    int event = 0;
    for (unsigned i = 0; i < threads; i += kWarp) {
      const int reached = run_warp(backwards ? threads - kWarp - i : i, backwards);
      if (i && reached != event) fail("a block's warps part ways at a barrier");
      event = reached;
    }
    if (event == kDone) return;
  }
}

}  // namespace

bool launch(unsigned blocks, unsigned threads, void (*body)(void*), void* argument) {
  if (!blocks || blocks >> 31 || !threads || threads > kMaxThreads || threads % kWarp) return false;
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  if (__tsan_get_current_fiber) now.scheduler.sanitizer_fiber = __tsan_get_current_fiber();
  now.body = body;
  now.argument = argument;
  std::vector<void*> allocations;
  release(&now.began);
  for (unsigned i = 0; i < blocks; ++i) {
    now.block = blocks - 1 - i;  // a GPU promises no order, so take an unnatural one
    const int team = __builtin_parity(now.block);
    now.team = &teams[team];
    now.shared = nullptr;
    run_block(threads, team);
    allocations.push_back(now.shared);
  }
  acquire(&now.ended);
  for (void* memory : allocations) std::free(memory);
  return true;
}

dim3 thread_index() { return now.fiber->index; }
dim3 block_index() { return now.block; }

void* shared_memory(size_t bytes) {
  if (bytes > kMaxSharedBytes) fail("more static shared memory than a block may have");
  if (!now.shared) {
    now.shared = std::memset(std::malloc(bytes), 0xff, bytes);
    release(now.shared);  // the first thread to ask has done nothing else yet, so this hides no race
  }
  acquire(now.shared);
  return now.shared;
}

void block_barrier(int line) {
  char* const barrier = &now.team->barriers[now.barriers_passed % 2];
  release(barrier);
  wait_for(line);
  acquire(barrier);
}

unsigned Lanes::operator[](int lane) const { return now.lanes[lane]; }

Lanes exchange(unsigned mask, unsigned mine) {
  if (mask != ~0u) fail("only whole warps can shuffle");
  now.fiber->offered = mine;
  wait_for(kShuffling);
  return {};
}

}  // namespace emulation
