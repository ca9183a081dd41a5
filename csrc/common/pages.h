// Large arrays are mapped afresh for each call, and faulting them in 4 KB at a time can cost more than filling them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace neaw {

// Call before the first write. It is only advice, as NumPy gives for its arrays; `array` may be null.
inline void prefer_huge_pages([[maybe_unused]] const void* array, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (!array || bytes < 2 * kHugePage) return;
  const uintptr_t begin = (uintptr_t(array) + kHugePage - 1) & -kHugePage,
                  end = (uintptr_t(array) + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace neaw
