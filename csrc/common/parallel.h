// The only header that knows about threads.
#pragma once

#include <atomic>
#include <cstdint>

// torch's threads are libgomp's. These are the calls that GCC makes for OpenMP's pragmas; clang would turn the pragmas
// into calls of libomp, whose second pool of threads competes with torch's for the cores.
#ifdef NEAW_LIBGOMP
extern "C" {
void GOMP_parallel(void (*run)(void*), void* data, unsigned threads, unsigned flags) noexcept;
void GOMP_barrier() noexcept;
void GOMP_task(void (*run)(void*), void* data, void (*copy)(void*, void*), long bytes, long alignment, bool deferred,
               unsigned flags, void** depend, int priority, void* detach) noexcept;
void GOMP_taskwait() noexcept;
int omp_get_thread_num() noexcept;
int omp_get_num_threads() noexcept;
}
#endif

namespace neaw {

inline int usable_threads([[maybe_unused]] int asked) {
#ifdef NEAW_LIBGOMP
  if (asked > 1) return asked;
#endif
  return 1;
}

// One thread's view of a parallel region.
struct Team {
  int rank, size;

  // This thread's part of [0, n). It is the same in every call, so its rows stay in its cache.
  int64_t begin(int64_t n) const { return n * rank / size; }
  int64_t end(int64_t n) const { return n * (rank + 1) / size; }

  void barrier() const {
#ifdef NEAW_LIBGOMP
    if (size > 1) GOMP_barrier();
#endif
  }
};

// Runs body(team) on at most `threads` threads. The body must not throw.
template <class Body>
void parallel(int threads, Body&& body) {
  if (usable_threads(threads) == 1) return body(Team{0, 1});
#ifdef NEAW_LIBGOMP
  auto join = [&] { body(Team{omp_get_thread_num(), omp_get_num_threads()}); };
  GOMP_parallel([](void* data) { (*static_cast<decltype(join)*>(data))(); }, &join, threads, 0);
#endif
}

// From the thread `rank` of a team, runs body(rank of the runner, part) for each part. Threads that wait at a barrier
// meanwhile take some of the parts.
template <class Body>
void share_out(int rank, int parts, const Body& body) {
#ifdef NEAW_LIBGOMP
  if (parts > 1) {
    for (int part = 1; part < parts; ++part) {
      auto task = [&body, part] { body(omp_get_thread_num(), part); };
      GOMP_task([](void* copy) { (*static_cast<decltype(task)*>(copy))(); }, &task, nullptr, sizeof task,
                alignof(decltype(task)), true, 0, nullptr, 0, nullptr);
    }
    body(rank, 0);
    return GOMP_taskwait();
  }
#endif
  for (int part = 0; part < parts; ++part) body(rank, part);
}

// Runs body(task) for each task of [0, n), in fixed parts.
template <class Body>
void parallel_for(int threads, int64_t n, Body&& body) {
  parallel(n > 1 ? threads : 1, [&](Team team) {
    for (int64_t task = team.begin(n); task < team.end(n); ++task) body(task);
  });
}

}  // namespace neaw
