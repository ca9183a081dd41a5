// Adds a finished change to weights.
#pragma once

#include "cpu/magnitude.h"

namespace neaw::NEAW_ISA {

// A weight that decays below this becomes 0. It would soon be denormal, and slow every later step down.
constexpr double kVanishing = 1e-30;

// w += scale * change(d, w) over n entries. The residual, if any, keeps what the sum's rounding drops.
template <class T, class Change>
NEAW_INLINE void commit(T* weight, T* residual, int64_t n, T scale, Change change) {
  const auto significant = [](Vec<T> v) {
    return size_bits<T>(v) > bit_cast<Int<T>>(T(sizeof(T) == 4 ? kVanishing : 1e-300));
  };
  const auto add = [&](int64_t d, int64_t count) {
    const Vec<T> w = load_some(weight + d, count);
    const Vec<T> move = fma(change(d, w), splat(scale), residual ? load_some(residual + d, count) : Vec<T>{});
    const Vec<T> moved = w + move;
    const IVec<T> keep = significant(moved);
    store_some(weight + d, keep ? moved : Vec<T>{}, count);
    if (residual) store_some(residual + d, keep ? move - (moved - w) : Vec<T>{}, count);
  };
  int64_t d = 0;
  for (; d + kLanes<T> <= n; d += kLanes<T>) add(d, kLanes<T>);
  if (d < n) add(d, n - d);
}

}  // namespace neaw::NEAW_ISA
