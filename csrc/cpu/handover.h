// Passing memory between threads. A line in another core's cache takes 50 to 250 ns to arrive, and a search that
// follows its data waits for one after another. Asked for together, lines come at about 10 ns each.
#pragma once

#include <cstdint>

namespace neaw::NEAW_ISA {

constexpr int kLine = 64;

// Before reading what another thread wrote. These are loads, since a CPU may drop a long run of prefetches.
template <class T>
void fetch(const T* first, int64_t count) {
  const volatile char* bytes = reinterpret_cast<const volatile char*>(first);
  for (int64_t at = 0; at < count * int64_t{sizeof(T)}; at += kLine) bytes[at];
}

// Well before writing what another thread has read.
template <class T>
void claim(T* first, int64_t count) {
  for (int64_t at = 0; at < count * int64_t{sizeof(T)}; at += kLine) {
    __builtin_prefetch(reinterpret_cast<char*>(first) + at, 1);
  }
}

}  // namespace neaw::NEAW_ISA
